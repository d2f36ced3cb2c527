"""What earlier versions stored still opens, and goes on to the right results.

Each archive in tests/compatibility/stored holds a store, or a snapshot, of a pipeline that was
stopped halfway, with its spec, its function and its output so far. They never change. To add a
set, after a change of format, run this file with WRITE_STORED=NAME.
"""

import os
import subprocess
import sys
import tarfile
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import pytest

from buckets import Bucket
from driver import CHECKOUT, LISTEN
from folders import Folder
from functions import SDK
from oracle import assert_same_rows
from pipelines import START, file_reader, pipeline, timed, totals, write_lines
from tables import psql

STORED = CHECKOUT / "tests/compatibility/stored"
NEW = os.environ.get("WRITE_STORED")
SETS = [NEW] if NEW else sorted(path.name for path in STORED.iterdir())
SPEC, KEYS = "pipeline.yaml", 300
# A cluster wants absolute paths, and these must hold wherever the archive is opened.
HERE = "/proc/self/cwd"
# Every key comes twice before the stop and once after it. Long values make the state spill.
EVENTS = [{"k": n * 7 % KEYS, "v": n, "ts": START + n * 100} for n in range(3 * KEYS)]
BEFORE, LAST = EVENTS[: 2 * KEYS], {"k": -1, "v": 0, "ts": START + 10**7}
CALLS = {
    "n": "count(*)",
    "total": "sum(v)",
    "mean": "avg(v)",
    "least": "min(v)",
    "kinds": "count(distinct v % 8)",
    "ballast": "length(max(repeat('x', 12000 + v % 2)))",
}
WINDOWS = {
    "running": None,
    "tumbling": {"size": "80s"},
    "hopping": {"size": "80s", "every": "40s"},
    "session": {"gap": "45s"},
}
SELECT = ", ".join(f"{call} AS {name}" for name, call in CALLS.items())
HOPS = f"""
    SELECT k, epoch_ms((ts // $1 - hop) * $1) AS window_start,
        window_start + INTERVAL 80 SECONDS AS window_end, {SELECT}
    FROM events, range(80000 // $1) AS hops(hop) GROUP BY k, window_start
"""
ANSWERS = {
    "running": [f"SELECT k, {SELECT} FROM events GROUP BY k"],
    "tumbling": [HOPS, 80_000],
    "hopping": [HOPS, 40_000],
    "session": [
        f"""SELECT k, epoch_ms(min(ts)) AS window_start, epoch_ms(max(ts) + 45000) AS window_end,
        {SELECT} FROM events GROUP BY k"""
    ],
    "reminded": ["SELECT k, v, count(*) OVER (PARTITION BY k) AS n FROM events"],
}
FUNCTION = """\
from datetime import timedelta

from tailrace import Companion

app = Companion()


@app.on_message("remind")
def remind(message, ctx):
    ctx.state["n"] = ctx.state.get("n", 0) + 1
    ctx.set_timer(message.event_time + timedelta(hours=1), tag=str(message["v"]))


@app.on_timer("remind")
def reminded(timer, ctx):
    ctx.emit("reminded", {"k": ctx.key["k"], "v": int(timer.tag), "n": ctx.state["n"]})


app.serve()
"""


def document():
    reader = file_reader(f"{HERE}/in.jsonl", **timed("0s"))
    reader["source"]["finite"] = False
    nodes = {kind: totals(window, aggregate=CALLS, output=kind) for kind, window in WINDOWS.items()}
    function = {"resource": "py", "name": "remind"}
    nodes["remind"] = {"input": "events", "group_by": ["k"], "function": function}
    nodes["remind"]["output"] = "reminded"
    tuning = {"read": {"max_batch_rows": 50}} | {name: {"partitions": 2} for name in nodes}
    made = pipeline({"read": reader} | nodes, ANSWERS, tuning=tuning)
    made["spec"]["resources"] = {"py": {"type": "companion", "command": ["python3", "remind.py"]}}
    made["spec"]["streams"] = {"reminded": {"schema": dict.fromkeys("kvn", "int64")}}
    for sink in made["spec"]["sinks"].values():
        sink["path"] = f"{HERE}/{sink['path']}"
    return made


def totals_by_key(folder):
    rows = Folder(folder / "running").rows()
    return list({row["k"]: row for row in sorted(rows, key=lambda row: row["n"])}.values())


class Embedded:
    """Each kind keeps what it stores in the folder `store`."""

    def __init__(self, tailrace, cluster):
        self.tailrace, self.cluster, self.store = tailrace, cluster, tailrace.folder / "store"

    def start(self):
        self.run = self.tailrace.start(SPEC, flags=LISTEN)
        self.until = self.run.until

    def status(self):
        return self.tailrace.status("test", self.run)

    def save(self):
        self.run.stop()
        (self.tailrace.folder / "data").rename(self.store)

    def restore(self):
        self.store.rename(self.tailrace.folder / "data")
        self.start()


class Snapshot(Embedded):
    def save(self):
        self.run.stop()
        self.tailrace.call("export", "test", "store", "--data-dir", "data")

    def restore(self):
        self.tailrace.call("import", "store", "--data-dir", "data")
        self.start()


class Shared(Embedded):
    def serve(self):
        self.cluster.worker_flags += ["--allow-command", "python3 remind.py"]
        self.until = self.cluster.start(workers=1).until

    def start(self):
        self.serve()
        self.cluster.call("apply", "-f", SPEC)

    def status(self):
        return self.cluster.status("test")

    def save(self):
        self.cluster.call("stop", "test")
        for server in [*self.cluster.workers.values(), *self.cluster.controllers]:
            server.stop()
        self.dump()

    def restore(self):
        self.load()
        self.serve()
        self.cluster.call("start", "test")


class Postgres(Shared):
    def tool(self, name, *arguments, **options):
        command = [Path(psql()).with_name(name), *arguments, os.environ["TAILRACE_TEST_POSTGRES"]]
        return subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE, **options)

    def dump(self):
        sql = self.tool("pg_dump", "--no-owner", f"--schema={self.cluster.namespace}").stdout
        # Only recent versions of psql know these.
        lines = (line for line in sql.splitlines(True) if "restrict " not in line[:12])
        self.store.write_text("".join(lines).replace(self.cluster.namespace, "stored_schema"))

    def load(self):
        sql = self.store.read_text().replace("stored_schema", self.cluster.namespace)
        self.tool("psql", "-Xq", "-v", "ON_ERROR_STOP=1", input=sql)


class S3(Shared):
    def __init__(self, tailrace, cluster):
        super().__init__(tailrace, cluster)
        endpoint = os.environ["TAILRACE_TEST_S3"]
        cluster.store_on_s3(endpoint)
        self.bucket = Bucket(SimpleNamespace(url=endpoint), "stores")

    def dump(self):
        self.bucket.download(self.tailrace.folder, f"{self.cluster.namespace}/")
        (self.tailrace.folder / self.cluster.namespace).rename(self.store)

    def load(self):
        for file in (path for path in self.store.rglob("*") if path.is_file()):
            key = f"{self.cluster.namespace}/{file.relative_to(self.store)}"
            self.bucket.put(key, file.read_bytes())


def write(kind, archive):
    folder = kind.tailrace.folder
    kind.tailrace.spec(document(), SPEC)
    (folder / "remind.py").write_text(FUNCTION)
    write_lines(folder / "in.jsonl", BEFORE)
    kind.start()
    kind.until(lambda: sum(row["n"] for row in totals_by_key(folder)) == len(BEFORE), "the totals")
    kind.until(lambda: any(job.get("spill") for job in kind.status()["jobs"]), "a spill")
    kind.save()
    archive.parent.mkdir(exist_ok=True)
    with tarfile.open(archive, "x:xz") as tar:
        for name in [SPEC, "remind.py", "in.jsonl", "store", *ANSWERS]:
            if (folder / name).exists():
                tar.add(folder / name, name)


@pytest.mark.parametrize("name", SETS)
@pytest.mark.parametrize("kind", [Embedded, Snapshot, Postgres, S3])
def test_it_goes_on_from_what_was_stored(kind, name, tailrace, cluster, oracle):
    folder, archive = tailrace.folder, STORED / name / f"{kind.__name__.lower()}.tar.xz"
    path = f"{Path(sys.executable).parent}:{tailrace.env['PATH']}"
    tailrace.env |= {"PATH": path, "PYTHONPATH": SDK, "TAILRACE_MEMORY": "16MiB"}
    stored = kind(tailrace, cluster)
    if NEW:
        write(stored, archive)
        return

    subprocess.run(["tar", "-xJf", archive, "--no-same-owner"], cwd=folder, check=True)
    write_lines(folder / "in.jsonl", [*EVENTS, LAST])
    stored.restore()
    oracle.execute(
        "CREATE TABLE events AS FROM read_json($1) WHERE k >= 0", str(folder / "in.jsonl")
    )
    for stream, query in ANSWERS.items():
        answer = oracle.rows(*query)

        def results(stream=stream):
            rows = totals_by_key(folder) if stream == "running" else Folder(folder / stream).rows()
            return [row for row in rows if row["k"] >= 0]

        count = sum(row["n"] for row in answer)
        stored.until(lambda n=count: sum(row["n"] for row in results()) >= n, stream)
        assert_same_rows(results(), answer)
    # Had it started over, it would have counted each key up from 1 again.
    updates = Counter((row["k"], row["n"]) for row in Folder(folder / "running").rows())
    assert max(updates.values()) == 1
