"""Throttlers and source alignment. A slow machine only lowers a rate, so each test bounds it from
above, and otherwise waits for a condition."""

import json
import time

import pytest

from driver import LISTEN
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

TEN_SECONDS = {"size": "10s"}


def throttled(spec, rate, **fields):
    spec["dynamic_spec"]["throttlers"] = {"slow": {"rate": rate} | fields}
    return spec


def until_job(tailrace, run, computation, reason_code):
    """The pipeline's status, once one of the computation's jobs gives this reason."""

    def status():
        status = tailrace.status("test", run)
        reasons = [j["reason_code"] for j in status["jobs"] if j["computation"] == computation]
        return reason_code in reasons and status

    return run.until(status, f"a job of {computation} that is {reason_code}")


def timed_run(tailrace, spec):
    started = time.monotonic()
    return tailrace.run(tailrace.spec(spec)), time.monotonic() - started


def test_sources_and_transforms_share_one_rate(tailrace, out):
    for name in "ab":
        write_lines(tailrace.folder / f"{name}.jsonl", [event(i % 7, 0) for i in range(1050)])
    computations = {"read": file_reader("*.jsonl", **timed()), "sum": totals(TEN_SECONDS)}
    tuning = {"read": {"throttler": "slow", "desired_concurrency": 2}, "sum": {"throttler": "slow"}}
    spec = throttled(pipeline(computations, ["totals"], tuning=tuning), "1000/s")
    run, seconds = timed_run(tailrace, spec)
    assert seconds >= 4.2
    assert run.summary == (2100, 7, 0, 0)
    assert columns(out("totals").rows(), "k", "n") == [(k, 300) for k in range(7)]
    assert "no effect" not in run.stderr


def test_bytes_are_those_of_the_source_and_not_of_the_columns_read(tailrace):
    events = [event(1, 0) | {"unread": "x" * 1000} for _ in range(300)]
    write_lines(tailrace.folder / "in.jsonl", events)
    spec = pipeline({"read": file_reader()}, ["events"], tuning={"read": {"throttler": "slow"}})
    run, seconds = timed_run(tailrace, throttled(spec, "100KB/s", burst="10KB"))
    assert seconds >= 3
    assert run.summary == (300, 300, 0, 0)


@pytest.mark.parametrize("slow", ["read", "sum"])
def test_under_a_throttle_smaller_than_a_batch_windows_close_and_stop_is_prompt(
    tailrace, out, slow
):
    """The whole file would take an hour, and one batch of it over six minutes."""
    write_lines(tailrace.folder / "in.jsonl", [event(1, i) for i in range(72_000)])
    computations = {"read": file_reader(**timed("0s")), "sum": totals(TEN_SECONDS)}
    spec = pipeline(computations, ["totals"], tuning={slow: {"throttler": "slow"}})
    started = time.monotonic()
    run = tailrace.start(tailrace.spec(throttled(spec, "20/s")), flags=LISTEN)
    run.until(lambda: out("totals").count() >= 3, "three windows")
    until_job(tailrace, run, slow, "throttled")
    run.until(lambda: tailrace.status("test", run)["healthy"], "health")
    assert 10 * out("totals").count() <= 20 * (time.monotonic() - started)
    run.stop()

    tailrace.run(tailrace.spec(pipeline(computations, ["totals"])))
    assert [row["n"] for row in out("totals").rows()] == [10] * 7200


@pytest.mark.parametrize("slow", ["read", "sum"])
def test_a_crash_in_a_cut_batch_loses_and_repeats_nothing(tailrace, out, slow):
    lines = [b"{" if i % 10 == 5 else event(1, i, v=i) for i in range(3000)]
    write_lines(tailrace.folder / "in.jsonl", lines)
    computations = {
        "read": file_reader(**timed("0s"), on_error={"to": "bad"}),
        "sum": totals(TEN_SECONDS),
    }
    spec = pipeline(computations, ["totals", "bad"], tuning={slow: {"throttler": "slow"}})
    for windows in [2, 9, 20]:
        run = tailrace.start(tailrace.spec(throttled(spec, "70/s")))
        run.until(lambda windows=windows: out("totals").count() >= windows, "more windows")
        assert run.kill()
    tailrace.run(tailrace.spec(throttled(spec, "1000000/s")))
    assert columns(out("totals").rows(), "total") == [(90 * w + 40,) for w in range(300)]
    assert out("bad").count() == 300


def test_backpressure_from_a_throttled_transform_is_healthy(tailrace):
    computations = {
        "read": {"source": {"type": "generator"}, "output": "bids"},
        "sum": {
            "input": "bids",
            "group_by": ["auction"],
            "aggregate": {"n": "count(*)"},
            "window": TEN_SECONDS,
            "output": "totals",
        },
    }
    spec = pipeline(computations, ["totals"], tuning={"sum": {"throttler": "slow"}})
    run = tailrace.start(
        tailrace.spec(throttled(spec, "5/s")), flags=[*LISTEN, "--memory", "16MiB"]
    )
    assert until_job(tailrace, run, "read", "backpressure")["healthy"]
    run.stop()


@pytest.mark.parametrize("jobs", [1, 3])
def test_a_throttled_partition_neither_starves_nor_is_idle(tailrace, kafka, out, jobs):
    topic = kafka.topic("events", partitions=3)
    for partition, count in enumerate([20_000, 5000, 5000]):
        topic.write((event(1, i) for i in range(count)), partition=partition)
    computations = {
        "read": kafka_reader(topic, **timed("0s")),
        "sum": totals(TEN_SECONDS, late="late"),
    }
    tuning = {"read": {"throttler": "slow", "idle_timeout": "1ms", "desired_concurrency": jobs}}
    spec = pipeline(computations, ["totals", "late"], kafka=kafka, tuning=tuning)
    run = tailrace.start(tailrace.spec(throttled(spec, "300/s")))
    run.until(lambda: out("totals").count() >= 40, "windows that need every partition")
    summary = run.stop().summary
    assert summary.late == 0
    assert summary.read < 20_000
    assert {row["n"] for row in out("totals").rows()} == {30}


def aligned(computations, streams, tuning, **fields):
    for name, computation in computations.items():
        if "source" in computation:
            tuning[name] = {"max_drift": "1m", "max_batch_rows": 20} | tuning.get(name, {})
    return pipeline(computations, streams, tuning=tuning, **fields)


def fast_reader(kind, tailrace, request):
    """3,000 events, a second apart, and what the pipeline needs to read them."""
    events = [event(1, i) for i in range(3000)]
    if kind == "file":
        write_lines(tailrace.folder / "fast.jsonl", events)
        return file_reader("fast.jsonl", **timed("0s")), {}
    if kind == "kafka":
        kafka = request.getfixturevalue("kafka")
        topic = kafka.topic("events")
        topic.write(events)
        return kafka_reader(topic, {"finite": True}, **timed("0s")), {"kafka": kafka}
    source = {"type": "generator", "count": 3000, "start": at(0), "spacing": "1s"}
    return {"source": source, "output": "events"} | timed("0s"), {}


@pytest.mark.parametrize("kind", ["file", "kafka", "generator"])
def test_a_source_that_runs_ahead_waits_for_the_slowest(tailrace, out, request, kind):
    fast, fields = fast_reader(kind, tailrace, request)
    write_lines(tailrace.folder / "slow.jsonl", [event(2, i) for i in range(400)])
    computations = {"fast": fast, "slow": file_reader("slow.jsonl", **timed("0s"), output="others")}
    tuning = {"fast": {"idle_timeout": "1ms"}, "slow": {"throttler": "slow"}}
    spec = aligned(computations, ["events", "others"], tuning, **fields)
    run = tailrace.start(tailrace.spec(throttled(spec, "40/s")), flags=LISTEN)
    until_job(tailrace, run, "fast", "held_back")
    run.until(lambda: out("events").count() >= 150, "progress while it is held")
    jobs = {job["computation"]: job for job in tailrace.status("test", run)["jobs"]}
    assert not jobs["fast"]["idle"]
    # The drift and one batch, and a second of the slow source for the age of its count.
    assert jobs["fast"]["counts"]["read"] <= jobs["slow"]["counts"]["read"] + 60 + 20 + 40
    # Once the slow source has finished, it holds nothing.
    assert run.wait().summary == (3400, 3400, 0, 0)


def test_one_job_holds_a_partition_and_reads_on_in_another(tailrace):
    """The job would otherwise read the first file to its end before it opened the second."""
    for k, name in enumerate("ab"):
        write_lines(tailrace.folder / f"{name}.jsonl", [event(k, i) for i in range(2000)])
    computations = {"read": file_reader("*.jsonl", **timed("0s"))}
    sinks = {"out": {"type": "stdout", "input": "events"}}
    spec = aligned(computations, [], {"read": {"desired_concurrency": 1}}, sinks=sinks)
    spec["dynamic_spec"]["computations"]["read"]["throttler"] = "slow"
    run = tailrace.start(tailrace.spec(throttled(spec, "200/s")))
    run.until(lambda: run.stdout.count("\n") >= 600, "600 rows")
    keys = [json.loads(line)["k"] for line in run.stop().stdout.splitlines()]
    assert abs(keys.count(0) - keys.count(1)) <= 60 + 20 + 1

    del spec["dynamic_spec"]["computations"]["read"]["throttler"]
    assert tailrace.run(tailrace.spec(spec)).summary.read == 4000 - len(keys)


def test_an_idle_partition_holds_nobody_back_but_a_quiet_one_does(tailrace, kafka, out):
    topic = kafka.topic("events", partitions=2)
    topic.write([event(1, 0)], partition=0)
    topic.write((event(1, i) for i in range(2000)), partition=1)
    computations = {"read": kafka_reader(topic, **timed("0s"))}

    def start(idle_timeout):
        tuning = {"read": {"idle_timeout": idle_timeout}}
        spec = aligned(computations, ["events"], tuning, kafka=kafka)
        return tailrace.start(tailrace.spec(spec), flags=LISTEN)

    run = start("1h")
    run.until(lambda: out("events").count() > 60, "the first minute")
    until_job(tailrace, run, "read", "held_back")
    assert run.stop().summary.read <= 1 + 61 + 20
    run = start("200ms")
    run.until(lambda: out("events").count() == 2001, "every event")
    run.stop()


def test_alignment_spans_workers_and_lapses_with_no_leader(tailrace, cluster, out):
    computations = {}
    for name in ["fast", "slow"]:
        path = tailrace.folder / f"{name}.jsonl"
        write_lines(path, [event(1, i) for i in range(20_000)])
        computations[name] = file_reader(str(path), **timed("0s"), output=f"{name}_events")
    tuning = {"fast": {"desired_concurrency": 1}, "slow": {"throttler": "slow"}}
    spec = throttled(aligned(computations, ["fast_events", "slow_events"], tuning), "20/s")
    for sink in spec["spec"]["sinks"].values():
        sink["path"] = str(tailrace.folder / sink["path"])
    cluster.start(controllers=1, workers=2)
    cluster.apply(spec)
    cluster.until(lambda: out("fast_events").count() >= 150, "progress while it is held")
    jobs = {job["computation"]: job for job in cluster.status("test")["jobs"]}
    assert jobs["fast"]["worker"] != jobs["slow"]["worker"]
    assert jobs["fast"]["counts"]["read"] <= jobs["slow"]["counts"]["read"] + 60 + 20 + 40

    cluster.leader().kill()
    cluster.until(lambda: out("fast_events").count() == 20_000, "the rest, with no leader")
    assert out("slow_events").count() < 10_000
