"""State beyond memory, and state with a time to live."""

import json
import random
import time

import pytest

from driver import LISTEN
from folders import Folder
from functions import call
from oracle import assert_same_rows
from pipelines import START, columns, event, file_reader, pipeline, timed, totals

LEAST = ("--memory", "16MiB")
KEYS = 6000

# Each key comes in bursts, far apart. Some keys are too long to name a row.
EVENTS = f"""
    CREATE TABLE events AS
    SELECT
        i AS v,
        repeat('k', if(k % 20 = 0, 300, 1)) || k AS k,
        CASE WHEN i % 5 > 0 THEN 'text ' || hash(i) % 7 END AS text,
        i % 3 = 0 AS flag,
        {START} + i * 20 - (hash(i || 'delay') % 500)::BIGINT AS ts
    FROM (SELECT i, (hash(i // 2) % {KEYS})::BIGINT AS k FROM range($1) AS numbers(i))
"""
SCHEMA = {"k": "string", "v": "int64", "text": "string", "flag": "bool", "ts": "timestamp"}
CALLS = {
    "n": "count(*)",
    "total": "sum(-v)",
    "mean": "avg(v)",
    "texts": "count(distinct text)",
    "top": "max(text)",
    "all_set": "min(flag)",
    # So that few keys fill the memory.
    "ballast": "length(max(repeat(text, 400)))",
}
SELECT = ", ".join(f"{call} AS {name}" for name, call in CALLS.items())
WINDOWS = {
    "running": None,
    "tumbling": {"size": "100s"},
    "hopping": {"size": "120s", "every": "40s"},
    "session": {"gap": "60s"},
}
ANSWERS = {
    "running": f"SELECT k, {SELECT} FROM events GROUP BY k",
    "tumbling": f"""
        SELECT k, epoch_ms(ts // 100000 * 100000) AS window_start,
            window_start + INTERVAL 100 SECONDS AS window_end, {SELECT}
        FROM events GROUP BY k, window_start
    """,
    "hopping": f"""
        SELECT k, epoch_ms((ts // 40000 - hop) * 40000) AS window_start,
            window_start + INTERVAL 120 SECONDS AS window_end, {SELECT}
        FROM events, range(3) AS hops(hop) GROUP BY k, window_start
    """,
    "session": f"""
        SELECT k, epoch_ms(min(ts)) AS window_start, epoch_ms(max(ts) + 60000) AS window_end,
            {SELECT}
        FROM (
            SELECT *, sum(opens::INT) OVER (PARTITION BY k ORDER BY ts) AS session
            FROM (
                SELECT *, ts - lag(ts, 1, 0) OVER (PARTITION BY k ORDER BY ts) >= 60000 AS opens
                FROM events
            )
        )
        GROUP BY k, session
    """,
}


class Events:
    """A file that grows, and an aggregate of it for each kind of window."""

    def __init__(self, folder, oracle, count, kinds):
        self._file, self._oracle = folder / "in.jsonl", oracle
        oracle.execute(EVENTS, count)
        query = "SELECT to_json(events) FROM events ORDER BY v"
        self._lines = [f"{line}\n" for (line,) in oracle.execute(query).fetchall()]
        self.outputs = {kind: Folder(folder / kind) for kind in kinds}
        self.added = 0

    def add(self, count):
        with self._file.open("a") as file:
            file.writelines(self._lines[self.added : self.added + count])
        self.added += count

    def end(self):
        """Adds the rest, and an event that closes every window."""
        self.add(len(self._lines))
        with self._file.open("a") as file:
            file.write(json.dumps({"k": "end", "v": 0, "ts": START + 10_000_000}) + "\n")

    def spec(self, name="test", **tuning):
        reader = file_reader(str(self._file), SCHEMA, **timed("1s"))
        reader["source"]["finite"] = False
        kinds = {k: totals(WINDOWS[k], aggregate=CALLS, output=k) for k in self.outputs}
        tunings = {"read": {"max_batch_rows": 500}} | {k: {"partitions": 2} | tuning for k in kinds}
        document = pipeline({"read": reader} | kinds, kinds, name=name, tuning=tunings)
        for kind, output in self.outputs.items():
            document["spec"]["sinks"][f"to_{kind}"]["path"] = str(output.path)
        return document

    def results(self, kind):
        rows = [row for row in self.outputs[kind].rows() if row["k"] != "end"]
        last = {row["k"]: row for row in sorted(rows, key=lambda row: row["n"])}
        return list(last.values()) if kind == "running" else rows

    def check(self, until):
        for kind in self.outputs:
            answer = self._oracle.rows(ANSWERS[kind])
            total = sum(row["n"] for row in answer)
            until(lambda k=kind, n=total: sum(row["n"] for row in self.results(k)) >= n, kind)
            assert_same_rows(self.results(kind), answer)


def spilled(status, count="keys_found"):
    """The computations with a job that has done some of that."""
    return {job["computation"] for job in status["jobs"] if (job.get("spill") or {}).get(count)}


def test_aggregates_that_spill_are_exact_through_kills(tailrace, oracle, tmp_path):
    events = Events(tmp_path, oracle, 14_000, WINDOWS)
    spec, rng, seen = tailrace.spec(events.spec()), random.Random(1), set()
    flags = (*LEAST, *LISTEN)
    for _ in range(4):
        before = events.outputs["running"].count()
        events.add(3000)
        run = tailrace.start(spec, flags=flags)
        run.until(lambda n=before: events.outputs["running"].count() > n + 1000, "more output")
        time.sleep(rng.uniform(0, 0.3))
        seen |= spilled(tailrace.status("test", run))
        assert run.kill()
    events.end()
    run = tailrace.start(spec, flags=flags)
    events.check(run.until)
    assert seen | spilled(tailrace.status("test", run)) == set(WINDOWS)

    # Some of these are in memory, and most are only in the table.
    for row in oracle.rows(f"{ANSWERS['running']} ORDER BY k LIMIT 100")[::10]:
        got = tailrace.call(
            "state", "get", "test", "running", row["k"], "--controller", run.address
        )
        assert_same_rows([json.loads(got.stdout)], [row])


def test_spilled_state_is_split_merged_and_taken_over(cluster, oracle, tailrace, tmp_path):
    tailrace.env["TAILRACE_MEMORY"] = LEAST[1]
    cluster.start(workers=2)
    events = Events(tmp_path, oracle, 16_000, ["running", "hopping"])

    def has_jobs(status, count):
        jobs = [job for job in status["jobs"] if job["computation"] in events.outputs]
        return len(jobs) == 2 * count

    for partitions, count in [(2, 8000), (3, 3000), (1, 3000)]:
        events.add(count // 2)
        cluster.apply(events.spec(partitions=partitions, standbys=1))
        cluster.until_status("test", lambda s, n=partitions: has_jobs(s, n), "the jobs")
        events.add(count // 2)
        cluster.until_status("test", lambda s: spilled(s) == set(events.outputs), "table reads")
    cluster.workers["w1"].kill()
    events.end()
    events.check(cluster.until)


def test_a_functions_state_and_timers_spill(tailrace, functions, tmp_path):
    """Each timer's row is stamped long before it fires, so the window shows the watermark held."""
    count = 2 * KEYS
    rows = [event(v * 7919 % KEYS, v / 100, v) | {"text": "x" * 2000} for v in range(count)]
    ripen = call("ripen", output="out")
    minute = totals({"size": "1m"}, input="out", group_by=[])
    read = timed("0s")
    document = functions.spec({"ripen": ripen, "minute": minute}, ["out", "totals"], read=read)
    document["dynamic_spec"]["computations"] = {"read": {"max_batch_rows": 500}}
    functions.append(rows)
    spec, out = tailrace.spec(document), Folder(tmp_path / "out")
    for _ in range(2):
        before = out.count()
        run = tailrace.start(spec, flags=LEAST)
        run.until(lambda n=before: out.count() > n, "more output")
        run.kill()
    tailrace.run(spec, flags=LEAST)

    assert (tmp_path / "data/tailrace-store/tables").exists()
    # A key's events are a minute apart, and its timers fire in order.
    assert columns(out.rows(), "v", "k", "n") == [
        (r["v"], r["k"], r["v"] // KEYS + 1) for r in rows
    ]
    assert columns(Folder(tmp_path / "totals").rows(), "n") == [(KEYS,)] * 2


@pytest.mark.parametrize("kind", ["aggregate", "function"])
def test_a_key_that_is_not_used_expires_in_memory_and_in_the_table(kind, tailrace, functions):
    names = [f"{'k' * 400}{k}" for k in range(KEYS)]
    count = call("count", group_by=["text"])
    if kind == "aggregate":
        count = totals(group_by=["text"], aggregate={"n": "count(*)", "v": "max(v)"}, output="out")
    tuning = {"count": {"state_ttl": "100s"}}
    document = functions.spec({"count": count}, finite=False, read=timed("0s"), **tuning)
    out, sent = Folder(tailrace.folder / "out"), 0
    functions.append([])
    run = tailrace.start(tailrace.spec(document), flags=(*LEAST, *LISTEN))

    def counts(second, keys):
        nonlocal sent
        functions.append(event(0, second, second) | {"text": name} for name in keys)
        sent += len(keys)
        run.until(lambda: out.count() == sent, "the counts")
        return sorted(row["n"] for row in out.rows() if row["v"] == second)

    def state(name):
        return tailrace.call("state", "get", "test", "count", name, "--controller", run.address)

    assert counts(0, names) == [1] * KEYS
    assert counts(60, names[::2]) == [2] * (KEYS // 2)
    assert spilled(tailrace.status("test", run), "spills") == {"count"}
    assert counts(120, ["clock"]) == [1]
    run.until(lambda: not any(state(name).stdout for name in names[1::500]), "their expiry")
    assert state(names[0]).stdout
    assert counts(121, names[::500] + names[1::500]) == [1] * 12 + [3] * 12


def test_a_timer_that_is_due_before_its_keys_expiry_finds_its_state(tailrace, functions, out):
    tuning = {"remind": {"state_ttl": "10s"}}
    document = functions.spec({"remind": call("remind")}, finite=False, read=timed("0s"), **tuning)
    functions.append([event(1, 0, 7) | {"act": "event"}, event(2, 3000)])
    run = tailrace.start(tailrace.spec(document))
    assert columns(run.until(out("out").rows, "the timer"), "k", "v") == [(1, 7)]
