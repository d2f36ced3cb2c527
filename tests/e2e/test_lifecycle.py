"""The client commands, on a cluster."""

import json
import time
from collections import Counter

import pytest

from driver import LISTEN

KEYS = 5


def sums(source, **total):
    """Running sums of `n` by `key` go to the folder `sums`, and the input itself to `copy`."""
    source = {"format": "json", "schema": {"key": "int64", "n": "int64"}, **source}
    total = {"group_by": ["key"], "aggregate": {"total": "sum(n)"}, **total}
    return {
        "version": 1,
        "name": "sums",
        "spec": {
            "computations": {
                "read": {"source": source, "output": "numbers"},
                "total": {"input": "numbers", "output": "totals", **total},
            },
            "sinks": {},
        },
        "dynamic_spec": {"computations": {"total": {"partitions": 2}}},
    }


class Sums:
    """That pipeline, on a topic of two partitions."""

    def __init__(self, cluster, kafka, out):
        self.cluster = cluster
        self.topic = kafka.topic("numbers", partitions=2)
        self.sums, self.copy = out("sums"), out("copy")
        self.written = []
        self._brokers = kafka.address

    def document(self, **total):
        document = sums({"type": "kafka", "resource": "kafka", "topic": self.topic.name}, **total)
        brokers = {"type": "kafka", "bootstrap_servers": self._brokers}
        document["spec"]["resources"] = {"kafka": brokers}
        return with_sinks(document, self.sums, self.copy)

    def write(self, count):
        numbers = range(len(self.written), len(self.written) + count)
        self.topic.write({"key": n % KEYS, "n": n} for n in numbers)
        self.written += numbers

    def until_sums(self, numbers):
        expected = {key: sum(n for n in numbers if n % KEYS == key) for key in range(KEYS)}

        def highest():
            totals = {}
            for row in self.sums.rows():
                totals[row["key"]] = max(row["total"], totals.get(row["key"], 0))
            return totals

        self.cluster.until(lambda: highest() == expected, f"the sums {expected}")

    def until_copied(self, numbers):
        self.cluster.until(lambda: self.copy.count() >= len(numbers), f"{len(numbers)} rows")
        assert Counter(row["n"] for row in self.copy.rows()) == Counter(numbers)

    def offsets(self, *arguments):
        [source] = self.cluster.json("offsets", "sums", *arguments)
        return [partition["position"] for partition in source["partitions"]]


def with_sinks(document, totals, numbers):
    for name, stream, folder in [("sums", "totals", totals), ("copy", "numbers", numbers)]:
        sink = {"type": "file", "input": stream, "path": str(folder.path), "format": "json"}
        document["spec"]["sinks"][name] = sink
    promptly = {"max_batch_interval": "100ms"}
    document["dynamic_spec"]["sinks"] = {"sums": promptly, "copy": dict(promptly)}
    return document


@pytest.fixture
def running(cluster, kafka, out):
    """It has dealt with the numbers from 0 to 99."""
    cluster.start(controllers=2, workers=2)
    pipeline = Sums(cluster, kafka, out)
    pipeline.write(100)
    assert "sums is created, at version 1" in cluster.apply(pipeline.document()).stdout
    pipeline.until_sums(pipeline.written)
    return pipeline


def job_ids(cluster):
    return {job["id"] for job in cluster.until_healthy("sums")["jobs"]}


def test_stop_pause_and_resume_lose_and_repeat_nothing(cluster, running):
    follower = next(c for c in cluster.controllers if c is not cluster.leader())
    for halt, state, go_on in [("stop", "stopped", "start"), ("pause", "paused", "resume")]:
        running.write(100)
        assert cluster.json(halt, "sums", via=follower)["state"] == state
        running.write(100)
        cluster.leader().restart()
        assert [(p["name"], p["state"]) for p in cluster.json("list")] == [("sums", state)]
        assert cluster.json(go_on, "sums")["state"] == "working"
        running.until_sums(running.written)
    running.until_copied(running.written)
    assert "no pipeline named other" in cluster.call("stop", "other", status=1).stderr


def test_a_dynamic_spec_alone_restarts_nothing(cluster, running):
    before = job_ids(cluster)
    tuning = {"computations": {"total": {"partitions": 2, "max_batch_rows": 7}}}
    change = {"name": "sums", "dynamic_spec": tuning}
    assert "+      max_batch_rows: 7" in cluster.apply(change, "--dry-run").stdout
    assert cluster.status("sums")["version"] == 1
    assert "at version 1, not 5" in cluster.apply(change, "--if-version", "5", status=1).stderr
    applied = json.loads(cluster.apply(change, "--if-version", "1", "--json").stdout)
    assert (applied["outcome"], applied["version"]) == ("updated", 2)
    assert "max_batch_rows: 7" in cluster.call("spec", "sums").stdout
    assert "unchanged" in cluster.apply(change).stdout
    assert job_ids(cluster) == before


def test_a_spec_changes_with_a_restart_and_keeps_its_state_unless_reset(cluster, running):
    before = job_ids(cluster)
    filtered = running.document(where="n >= 150")
    assert "--restart" in cluster.apply(filtered, status=2).stderr
    rekeyed = running.document(group_by=["key", "n"])
    assert "group_by" in cluster.apply(rekeyed, "--restart", status=2).stderr
    assert job_ids(cluster) == before

    cluster.apply(filtered, "--restart")
    running.write(100)
    running.until_sums([*range(100), *range(150, 200)])

    reset = cluster.apply(rekeyed, "--restart", "--reset", "total")
    assert "the state of total is discarded" in reset.stdout
    running.write(1)
    state = cluster.until(
        lambda: cluster.json("state", "get", "sums", "total", "0", "200"), "state"
    )
    assert state == [{"key": 0, "n": 200, "total": 200}]
    running.until_copied(running.written)


def test_a_deleted_pipeline_is_restored_or_made_anew_and_at_last_expires(cluster, running):
    running.until_copied(running.written)
    first = cluster.json("delete", "sums")["incarnation"]
    assert "has been deleted" in cluster.call("status", "sums", status=1).stderr
    running.write(100)
    assert cluster.json("restore", "sums")["incarnation"] == first
    running.until_sums(running.written)
    running.until_copied(running.written)

    cluster.call("delete", "sums")
    cluster.apply(running.document())
    running.until_copied(running.written * 2)
    assert "exists" in cluster.call("restore", "sums", status=2).stderr
    assert [p["incarnation"] for p in cluster.json("list", "--trash")] == [first]

    cluster.call("config", "set", "trash_retention", "soon", status=2)
    cluster.call("config", "set", "trash_retention", "0")
    settings = cluster.json("config", "get")
    assert (settings["trash_retention"], settings["worker_timeout"]) == ("0", "5s")
    cluster.until(lambda: not cluster.json("list", "--trash"), "an empty trash")
    assert cluster.status("sums")["incarnation"] != first


def test_offsets_are_moved_and_what_is_read_again_is_written_again(cluster, running):
    assert "is running" in cluster.call("offsets", "sums", "set", "0", status=2).stderr
    cluster.call("stop", "sums")
    assert running.offsets() == [50, 50]
    assert running.offsets("set", "40", "--partition", f"{running.topic.name}/0") == [40, 50]
    cluster.call("start", "sums")
    expected = [*range(100), *range(80, 100, 2)]
    running.until_sums(expected)

    cluster.call("stop", "sums")
    running.write(100)
    assert running.offsets("set", "latest") == []
    cluster.call("start", "sums")
    running.write(10)
    expected += range(200, 210)
    running.until_sums(expected)

    cluster.call("pause", "sums")
    cluster.call("stop", "sums")
    running.offsets("set", "earliest")
    cluster.call("start", "sums")
    expected += running.written
    running.until_sums(expected)
    running.until_copied(expected)


def test_tail_state_and_workers_show_what_is_going_on(cluster, running):
    tail = cluster.spawn("tail", "sums", "numbers", "-n", "3")
    while tail.running:
        running.write(2)
        time.sleep(0.2)
    rows = [json.loads(line) for line in tail.wait().stdout.splitlines()]
    assert len(rows) == 3
    assert all(r["n"] >= 100 and r["key"] == r["n"] % KEYS for r in rows)
    assert "it has numbers, totals" in cluster.call("tail", "sums", "nope", status=2).stderr

    status = cluster.until_healthy("sums")
    assert [stream["name"] for stream in status["streams"]] == ["numbers", "totals"]
    jobs = {worker["id"]: worker["jobs"] for worker in cluster.json("workers")}
    assert jobs == Counter(job["worker"] for job in status["jobs"]) == {"w1": 2, "w2": 2}

    running.until_sums(running.written)
    cluster.call("stop", "sums")
    expected = [{"key": 3, "total": sum(running.written[3::KEYS])}]
    assert cluster.json("state", "get", "sums", "total", "3") == expected
    assert cluster.json("state", "get", "sums", "total", "-1") == []
    cluster.call("state", "get", "sums", "total", "three", status=2)


def test_a_bad_record_pauses_until_a_spec_gives_it_somewhere_to_go(cluster, running, out):
    running.topic.write(["not json"])
    running.write(100)
    paused = cluster.until_state("sums", "paused")
    cluster.leader().kill()
    assert cluster.status("sums")["reason"] == paused["reason"]

    document = running.document()
    document["spec"]["computations"]["read"]["on_error"] = {"to": "bad"}
    sink = {"type": "file", "input": "bad", "path": str(out("bad").path), "format": "json"}
    document["spec"]["sinks"]["bad"] = sink
    assert "sums: paused" in cluster.apply(document).stdout
    cluster.call("resume", "sums")
    running.until_sums(running.written)
    cluster.call("stop", "sums")
    running.until_copied(running.written)
    assert out("bad").count() == 1


def test_completion_is_final(cluster, tailrace, out):
    cluster.start(controllers=1, workers=1)
    path = tailrace.folder / "in.jsonl"
    path.write_text('{"key": 1, "n": 2}\n')
    source = {"type": "file", "path": str(path)}
    document = with_sinks(sums(source), out("sums"), out("copy"))
    cluster.apply(document)
    cluster.until_state("sums", "completed")
    assert "is final" in cluster.call("start", "sums", status=2).stderr
    assert "sums: completed" in cluster.apply(document).stdout
    changed = with_sinks(sums(source, where="n > 0"), out("sums"), out("copy"))
    assert "is final" in cluster.apply(changed, "--restart", status=2).stderr
    assert out("sums").rows() == [{"key": 1, "total": 2}]


def test_a_wait_that_times_out_says_what_it_waited_for(cluster, tailrace, out):
    cluster.start(controllers=1, workers=0)
    source = {"type": "file", "path": str(tailrace.folder / "in.jsonl")}
    document = with_sinks(sums(source), out("sums"), out("copy"))
    assert "no worker is connected" in cluster.apply(document, "--timeout", "3s", status=1).stderr
    assert cluster.json("stop", "sums")["state"] == "stopped"


def test_run_answers_only_the_commands_that_read(tailrace, kafka, out):
    pipeline = Sums(None, kafka, out)
    pipeline.write(100)
    run = tailrace.start(tailrace.spec(pipeline.document()), flags=LISTEN)
    run.until(lambda: pipeline.copy.count() == 100, "its output")
    address = ["--controller", run.address]
    assert "only calls that read" in tailrace.call("pause", "sums", *address, status=2).stderr
    assert f"{pipeline.topic.name}/1" in tailrace.call("offsets", "sums", *address).stdout
    run.stop()

    rekeyed = tailrace.spec(pipeline.document(group_by=["key", "n"]))
    tailrace.run(rekeyed, status=2)
    run = tailrace.start(rekeyed, flags=["--reset", "total"])
    pipeline.write(1)
    run.until(lambda: {"key": 0, "n": 100, "total": 100} in pipeline.sums.rows(), "a new sum")
    run.stop()
    assert pipeline.copy.count() == 101
