"""Starting, stopping and starting again."""

import resource

from confluent_kafka.admin import NewPartitions, NewTopic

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
from topics import TIMEOUT, Topic


def test_a_completed_pipeline_writes_again_only_when_fresh(tailrace, out):
    # One key, so that most partitions never get a row.
    write_lines(tailrace.folder / "in.jsonl", [event(1, s) for s in range(5)])
    computations = {"read": file_reader(**timed()), "sum": totals({"size": "1m"})}
    spec = tailrace.spec(pipeline(computations, ["totals"], tuning={"sum": {"partitions": 16}}))
    assert tailrace.run(spec).summary == (5, 1, 0, 0)
    assert tailrace.run(spec).summary == (0, 0, 0, 0)
    assert tailrace.run(spec, flags=["--fresh"]).summary == (5, 1, 0, 0)
    assert columns(out("totals").rows(), "n") == [(5,), (5,)]


def test_a_stop_keeps_open_windows_and_refusals_lose_nothing(tailrace, kafka, out):
    topic = kafka.topic("events")

    def spec(size="10s", **fields):
        computations = {
            "read": kafka_reader(topic, **timed("0s"), **fields),
            "sum": totals({"size": size}),
        }
        return tailrace.spec(pipeline(computations, ["totals"], kafka=kafka))

    topic.write([event(1, 1), event(1, 2)])
    run = tailrace.start(spec())
    run.until(lambda: kafka.committed("tailrace-test-read", topic) == [2], "the commit")
    assert "in use" in tailrace.run(spec(), status=1).stderr
    assert run.stop().summary == (2, 0, 0, 0)
    assert "window" in tailrace.run(spec(size="20s"), status=2).stderr

    # After a drain, routing may change.
    topic.write([event(1, 3, v=-1), event(1, 4), event(1, 10)])
    run = tailrace.start(spec(where="v > 0"))
    run.until(out("totals").count, "the window")
    run.kill()
    assert columns(out("totals").rows(), "window_start", "n") == [(at(0), 3)]
    assert "where" in tailrace.run(spec(), status=2).stderr


def test_a_topic_that_appears_and_grows_is_read_whole(tailrace, kafka, out):
    topic = Topic(kafka, kafka.unique("events"), 1)
    spec = pipeline({"read": kafka_reader(topic), "sum": totals()}, ["totals"], kafka=kafka)
    run = tailrace.start(tailrace.spec(spec), flags=LISTEN)
    run.until(lambda: topic.name in tailrace.status("test", run)["jobs"][0]["reason"], "a reason")
    assert not tailrace.status("test", run)["healthy"]

    def counted():
        return max((row["n"] for row in out("totals").rows()), default=0)

    kafka.admin.create_topics([NewTopic(topic.name, 1, 1)])[topic.name].result(TIMEOUT)
    topic.write([event(1, 1)] * 3)
    run.until(lambda: counted() == 3, "the first partition")
    kafka.admin.create_partitions([NewPartitions(topic.name, 3)])[topic.name].result(TIMEOUT)
    topic.partitions = 3
    topic.write([event(1, 2)] * 6)
    run.until(lambda: counted() >= 9, "the new partitions")
    run.stop()
    assert counted() == 9


def test_a_full_disk_is_waited_out(tailrace, kafka):
    """A limit on file size fails writes as a full disk does, and needs no privilege."""
    source = {"type": "generator", "rate": "1000/s"}
    count = {"input": "bids", "aggregate": {"n": "count(*)"}, "output": "totals"}
    computations = {"read": {"source": source, "output": "bids"}, "count": count}
    topic = kafka.topic("totals")
    sinks = {"out": {"type": "kafka", "input": "totals", "resource": "kafka", "topic": topic.name}}
    spec = tailrace.spec(pipeline(computations, [], kafka=kafka, sinks=sinks))
    run = tailrace.start(spec, flags=LISTEN)
    run.until(topic.count, "a result")
    limits = resource.prlimit(run.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(run.pid, resource.RLIMIT_FSIZE, (1, limits[1]))

    def reasons():
        return {job["reason_code"] for job in tailrace.status("test", run)["jobs"]}

    run.until(lambda: "store_unavailable" in reasons(), "the reason")
    resource.prlimit(run.pid, resource.RLIMIT_FSIZE, limits)
    before = topic.count()
    run.until(lambda: topic.count() > before and "store_unavailable" not in reasons(), "more")
    read = run.stop().summary.read
    counts = [row["n"] for row in topic.rows()]
    assert counts == sorted(set(counts))
    assert counts[-1] == read
