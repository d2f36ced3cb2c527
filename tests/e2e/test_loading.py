"""A load that nobody watches: its batches, its pauses, its order and its diagnosis."""

import base64
import json
import time
from collections import Counter
from typing import Any

from confluent_kafka import TopicPartition

from cluster import Cluster
from driver import LISTEN, Process, Tailrace
from pipelines import (
    at,
    columns,
    event,
    file_reader,
    kafka_reader,
    pipeline,
    timed,
    totals,
    write_lines,
)
from topics import TIMEOUT, Kafka

Json = dict[str, Any]
ON_ERROR = {"on_error": {"to": "bad"}}


def until_status(tailrace: Tailrace, run: Process, condition: Any, what: str) -> Json:
    def check() -> Json | None:
        time.sleep(0.1)
        status: Json = tailrace.status("test", run)
        return status if condition(status) else None

    found: Json = run.until(check, what)
    return found


def jobs_of(status: Json, computation: str) -> list[Json]:
    return [job for job in status["jobs"] if job["computation"] == computation]


def test_status_accounts_for_every_record_and_every_batch(
    tailrace: Tailrace, kafka: Kafka, out: Any
) -> None:
    topic = kafka.topic("events", partitions=2)
    topic.write([event(k, k, v=k % 5) for k in range(250)], partition=0)
    topic.write([b"\x1b[2J\nnot json"], partition=1)
    reader = kafka_reader(topic, where="v > 0", **ON_ERROR)
    tuning = {"read": {"desired_concurrency": 1}}
    spec = pipeline({"read": reader}, ["events", "bad"], kafka=kafka, tuning=tuning)
    spec["dynamic_spec"]["sinks"]["to_events"] = {"max_batch_rows": 60, "max_batch_interval": "1h"}
    run = tailrace.start(tailrace.spec(spec), flags=LISTEN)
    until_status(tailrace, run, lambda s: s["counts"]["written"] == 201, "every row")

    # That batch came to the end of the topic, so the next waits out its hour, or for a drain.
    topic.write([event(250, 250)], partition=0)
    status = until_status(
        tailrace, run, lambda s: s["counts"]["read"] == 252 and s["lag"] == 0, "one more row"
    )
    [job] = status["jobs"]
    assert [job["counts"][kind] for kind in ("written", "filtered", "bad")] == [201, 50, 1]
    assert columns(job["offsets"], "partition", "read", "committed", "lag") == [
        (f"{topic.name}/0", 251, 250, 0),
        (f"{topic.name}/1", 1, 1, 0),
    ]
    batches = [(b["ended_by"], b["rows"]) for b in job["batches"] if b["sink"] == "to_events"]
    assert batches == [("max_batch_rows", 60)] * 3 + [("end_of_partition", 20)]
    assert json.loads(job["samples"]["filtered"][0]["record"])["v"] == 0
    assert columns(job["samples"]["bad"], "origin", "position", "record") == [
        (f"{topic.name}/1", 0, "\x1b[2J\nnot json")
    ]
    assert job["waits"]["source_seconds"] > job["waits"]["sink_seconds"]

    text = tailrace.call("status", "test", "--controller", run.address).stdout
    assert "max_batch_rows 3, end_of_partition 1" in text
    assert "\\u{1b}[2J\\nnot json" in text
    run.stop()
    assert [len(f.read_bytes().splitlines()) for f in out("events").files()] == [60, 60, 60, 20, 1]


def test_lag_behind_a_slow_sink_names_the_setting_to_raise(tailrace: Tailrace) -> None:
    reader = {"source": {"type": "generator", "rate": "20000/s"}, "output": "events"}
    spec = pipeline({"read": reader}, ["events"])
    spec["dynamic_spec"]["sinks"]["to_events"]["max_batch_rows"] = 1
    run = tailrace.start(tailrace.spec(spec), flags=[*LISTEN, "--memory", "16MiB"])
    status = until_status(tailrace, run, lambda s: s["advice"], "advice")
    assert status["advice"][0]["setting"] == "dynamic_spec.sinks.to_events.max_batch_rows"
    waits = status["jobs"][0]["recent_waits"]
    assert waits["sink_seconds"] > waits["source_seconds"]


def test_a_reader_that_stalled_goes_on_where_it_was(
    tailrace: Tailrace, kafka: Kafka, out: Any
) -> None:
    """A source that is held takes nothing from its reader, just as one with a stalled sink."""
    first, topic = kafka.unique("first"), kafka.topic("events", partitions=2)
    topic.write(event(k, k) for k in range(500))
    awaited = kafka_reader(topic, {"topic": first}, output="earlier")
    computations = {"first": awaited, "read": kafka_reader(topic, after="first")}
    tuning = {"read": {"max_batch_rows": 10, "desired_concurrency": 1}}
    spec = pipeline(computations, ["events", "earlier"], kafka=kafka, tuning=tuning)
    run = tailrace.start(tailrace.spec(spec), flags=LISTEN)
    until_status(tailrace, run, lambda s: s["lag"] == 500, "the lag")
    topic.write(event(k, k) for k in range(500, 700))
    status = until_status(tailrace, run, lambda s: s["lag"] == 700, "a greater lag")
    assert "waiting for `first` to catch up" in jobs_of(status, "read")[0]["reason"]
    assert status["counts"]["read"] == 0

    kafka.create(first)
    run.until(lambda: out("events").count() >= 700, "every row")
    run.stop()
    assert columns(out("events").rows(), "k") == [(k,) for k in range(700)]


def test_live_rows_follow_a_backfill_through_restarts_and_none_is_late(
    tailrace: Tailrace, kafka: Kafka, out: Any
) -> None:
    history = [event(n % 3, n / 10) for n in range(600)]
    write_lines(tailrace.folder / "in.jsonl", history)
    topic = kafka.topic("events")
    topic.write([event(7, 0)])
    computations = {
        "backfill": file_reader(**timed("0s"), output="old"),
        "live": kafka_reader(topic, {"start": "latest"}, after="backfill", **timed("0s")),
        "both": {"inputs": ["old", "events"], "output": "all"},
        "sum": totals({"size": "10s"}, input="all"),
    }
    aligned = {"max_drift": "1s", "idle_timeout": "100ms"}
    tuning = {"backfill": aligned | {"throttler": "slow"}, "live": aligned}
    spec = pipeline(computations, ["old", "events", "totals"], kafka=kafka, tuning=tuning)

    def start(rate: str) -> Process:
        spec["dynamic_spec"]["throttlers"] = {"slow": {"rate": rate}}
        return tailrace.start(tailrace.spec(spec), flags=LISTEN)

    def waits(status: Json) -> bool:
        reasons = [(j["partitions"], j["reason_code"]) for j in jobs_of(status, "live")]
        return reasons == [(1, "awaiting_source")] and status["counts"]["read"] >= 20

    # Each is in a window that the backfill passes long before they are read.
    live = [event(0, 1), event(1, 12), event(2, 500)]
    for end, rows in [(Process.kill, live), (Process.stop, [])]:
        run = start("20/s")
        assert until_status(tailrace, run, waits, "part of the backfill")["healthy"]
        topic.write(rows)
        assert end(run)
        assert out("events").count() == 0

    run = start("100000/s")
    run.until(lambda: out("events").count(), "the live rows")
    assert out("old").count() == 600
    run.until(lambda: out("totals").count() >= 18, "the windows")
    assert run.stop().summary.late == 0
    start_of = {e["ts"]: at((e["ts"] - history[0]["ts"]) // 10_000 * 10) for e in history}
    expected = Counter((e["k"], start_of[e["ts"]]) for e in history + live[:2])
    assert columns(out("totals").rows(), "k", "window_start", "n") == sorted(
        (*window, n) for window, n in expected.items()
    )


def test_bad_records_are_replayed_once_their_cause_is_fixed(tailrace: Tailrace, out: Any) -> None:
    write_lines(tailrace.folder / "in.jsonl", [{"k": 1}, {"k": 2**40}, b"{oops", {"k": 2**41}])
    reader = file_reader(schema={"k": "int32"}, **ON_ERROR)
    spec = tailrace.spec(pipeline({"read": reader}, ["events", "bad"]))
    assert tailrace.run(spec).summary.bad == 3

    read = {"replay": True, "source": {"path": "bad", "schema": {"k": "int64"}}}
    changes = {"computations": {"read": read}, "sinks": {"to_bad": {"path": "still_bad"}}}
    replay = tailrace.spec({"name": "replay", "spec": changes}, "replay.yaml")
    tailrace.call("validate", "-f", spec, "-f", replay, "--connect")
    for _ in ("it loads them", "it has done so"):
        tailrace.run(spec, replay)
        assert columns(out("events").rows(), "k") == [(1,), (2**40,), (2**41,)]
        assert [base64.b64decode(row["raw"]) for row in out("still_bad").rows()] == [b"{oops"]


def test_rows_that_a_sink_refused_are_replayed_from_a_topic(
    tailrace: Tailrace, kafka: Kafka
) -> None:
    target, refused = kafka.topic("target"), kafka.topic("refused")
    rows = [{"k": k, "text": "é" * (900 if k % 2 else 1)} for k in range(4)]
    write_lines(tailrace.folder / "in.jsonl", rows)
    schema = {"k": "int64", "text": "string"}
    sink = {"type": "kafka", "resource": "kafka", "input": "events", "topic": target.name}
    sinks = {"load": sink | ON_ERROR, "keep": sink | {"input": "bad", "topic": refused.name}}
    spec = pipeline({"read": file_reader(schema=schema)}, [], kafka=kafka, sinks=sinks)
    spec["dynamic_spec"]["sinks"]["load"] = {"max_message_size": 1000}
    assert tailrace.run(tailrace.spec(spec)).summary.bad == 2

    reader = kafka_reader(refused, {"schema": schema, "finite": True}, replay=True)
    again = pipeline({"read": reader}, [], name="replay", kafka=kafka, sinks={"load": sink})
    tailrace.run(tailrace.spec(again))
    assert sorted(target.rows(), key=lambda row: row["k"]) == rows


def test_an_outage_resumes_under_a_new_leader_and_lost_offsets_do_not(
    cluster: Cluster, kafka: Kafka, out: Any
) -> None:
    cluster.start(controllers=2, workers=1)
    name, other = kafka.unique("events"), kafka.topic("other")
    spec = pipeline({"read": kafka_reader(other, {"topic": name})}, ["events"], kafka=kafka)
    spec["spec"]["sinks"]["to_events"]["path"] = str(out("events").path)
    cluster.apply(spec)

    def change_leader() -> None:
        leader = cluster.leader()
        leader.stop()
        leader.start()

    def until_job(state: str, code: str) -> Json:
        def shows(status: Json) -> bool:
            return (state, code) in columns(status["jobs"], "state", "reason_code")

        found: Json = cluster.until_status("test", shows, f"a job being {state}")
        return found

    until_job("paused", "topic_missing")
    change_leader()
    topic = kafka.create(name, partitions=2)
    topic.write(event(k, k) for k in range(10))
    cluster.until(lambda: out("events").count() == 10, "the rows")
    assert cluster.until_healthy("test")["last_error"]["reason_code"] == "topic_missing"
    cluster.call("config", "set", "max_source_concurrency", "1")
    cluster.until_status("test", lambda s: columns(s["jobs"], "partitions") == [(2,)], "one job")

    cluster.call("stop", "test")
    topic.write([event(k, k) for k in range(10, 14)], partition=0)
    for deleted in kafka.admin.delete_records([TopicPartition(name, 0, 7)]).values():
        deleted.result(TIMEOUT)
    cluster.spawn("start", "test")
    cluster.until_state("test", "paused")
    change_leader()
    assert until_job("paused", "offsets_lost")["state"] == "paused"
    cluster.call("offsets", "test", "set", "7", "--partition", f"{name}/0")
    cluster.call("resume", "test")
    cluster.until(lambda: out("events").count() >= 12, "the rows that are left")
    assert columns(out("events").rows(), "k") == [(k,) for k in [*range(10), 12, 13]]
