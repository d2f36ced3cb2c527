"""A cluster through crashes and outages. `bench/cluster` has the bars that need a stopwatch."""

import time
from collections import Counter, defaultdict
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

from auctions import Auctions
from buckets import Bucket
from cluster import free_address, placement
from feed import Feed
from pipelines import columns, event, kafka_reader, pipeline


def with_absolute_paths(document, folder):
    for sink in document["spec"]["sinks"].values():
        sink["path"] = str(folder / sink["path"])
    return document


def keep_slow_workers(cluster):
    """So that a job that moves on a busy machine is not blamed on a change of leader."""
    cluster.call("config", "set", "worker_timeout", "2m")


class Faults:
    """Each fault shows that it had its effect, and that bids fed after it come out."""

    def __init__(self, cluster, auctions, feed):
        self.cluster, self.name, self.auctions, self.feed = cluster, auctions.name, auctions, feed

    def output_flows(self, when):
        began = time.monotonic()
        self.auctions.flows(self.cluster, self.feed, when)
        print(f"new output {when}, in {time.monotonic() - began:.1f}s")

    def kill_worker(self):
        worker = self._busiest_worker()
        worker.kill()
        self._until_moved_from(worker)
        self.output_flows(f"after {worker.name} was killed")
        worker.start()
        self.cluster.until_joined(worker.name)

    def freeze_worker(self):
        worker = self._busiest_worker()
        worker.freeze()
        self._until_moved_from(worker)
        self.output_flows(f"while {worker.name} was frozen")
        # Its jobs wake with rows in hand, and with leases that others have since written under.
        worker.thaw()
        self.cluster.until_joined(worker.name)
        self.output_flows(f"after {worker.name} was thawed")

    def kill_leader(self):
        before, leader = self._placement(), self.cluster.leader()
        leader.kill()
        assert self._placement() == before
        self.output_flows("after the leader was killed")
        leader.start()

    def freeze_leader(self):
        before, leader = self._placement(), self.cluster.leader()
        leader.freeze()
        steps = leader.log.count("stepping down")
        assert self._placement() == before
        self.output_flows("while the leader was frozen")
        leader.thaw()
        self.cluster.until(lambda: leader.log.count("stepping down") > steps, "its stepping down")
        self.output_flows("after the deposed leader was thawed")
        assert placement(self.cluster.json("status", self.name, via=leader)) == before

    def kill_controllers(self):
        before = self._placement()
        for controller in self.cluster.controllers:
            controller.kill()
        self.cluster.call("status", self.name, "--timeout", "1s", status=1)
        self.output_flows("with every controller down")
        for controller in self.cluster.controllers:
            controller.start()
        assert self._placement() == before

    def restart_etcd(self, etcd):
        before, leader = self._placement(), self.cluster.leader()
        steps = leader.log.count("stepping down")
        etcd.stop()
        self.cluster.until(lambda: leader.log.count("stepping down") > steps, "its stepping down")
        self.output_flows("with etcd down")
        etcd.start()
        assert self._placement() == before
        self.output_flows("after etcd was restarted")

    def restart_store(self, store):
        store.stop()
        self.cluster.until_status(
            self.name,
            lambda status: any(job["reason_code"] == "store_unavailable" for job in status["jobs"]),
            "a job saying that it waits for the store",
        )
        store.start()
        self.output_flows(f"after {store.name} was restarted")

    def _placement(self):
        self.cluster.leader()
        return placement(self.cluster.until_healthy(self.name))

    def _busiest_worker(self):
        """The one with jobs of the most computations."""
        computations = defaultdict(set)
        for job in self.cluster.until_healthy(self.name)["jobs"]:
            computations[job["worker"]].add(job["computation"])
        return self.cluster.workers[max(computations, key=lambda name: len(computations[name]))]

    def _until_moved_from(self, worker):
        self.cluster.until_status(
            self.name,
            lambda status: status["healthy"] and worker.name not in placement(status).values(),
            f"the moving of {worker.name}'s jobs",
        )


def test_no_fault_changes_the_output(cluster, own_service, kafka, oracle, tmp_path):
    etcd = own_service("etcd")
    cluster.etcd = etcd.url
    if cluster.store.startswith("s3:"):
        store = own_service("s3")
        cluster.store_on_s3(store.url)
    else:
        store = own_service("postgres")
        cluster.store = store.url
    cluster.start(controllers=2, workers=3)
    auctions = Auctions(kafka, oracle, tmp_path)
    name = auctions.name
    cluster.apply(auctions.document())

    with Feed(kafka, auctions.bids) as feed:
        faults = Faults(cluster, auctions, feed)
        faults.output_flows("at first")
        assert set(placement(cluster.until_healthy(name)).values()) == set(cluster.workers)
        faults.kill_worker()
        faults.freeze_worker()
        keep_slow_workers(cluster)
        faults.kill_leader()
        faults.freeze_leader()
        faults.kill_controllers()
        faults.restart_etcd(etcd)
        faults.restart_store(store)

    auctions.check(cluster, feed, lambda: cluster.call("stop", name))


def test_the_s3_store_through_a_restart_a_takeover_a_split_and_a_merge(
    cluster, own_service, kafka, oracle, tmp_path
):
    """`make test-s3-store` runs every other fault on it."""
    s3 = own_service("s3")
    cluster.store_on_s3(s3.url)
    cluster.start(controllers=1, workers=2)
    auctions = Auctions(kafka, oracle, tmp_path)
    name = auctions.name

    def partitions_objects():
        return [key for key in Bucket(s3, "stores").listing() if "/partitions/" in key]

    def scale(**partitions):
        tuning = {c: {"partitions": count, "standbys": 1} for c, count in partitions.items()}
        cluster.apply(auctions.document(**tuning))

        def is_scaled(status):
            jobs = Counter(job["computation"] for job in status["jobs"])
            warm = Counter(s["computation"] for s in status["standbys"] if s["warm"])
            return all(jobs[c] == warm[c] == count for c, count in partitions.items())

        cluster.until_status(name, is_scaled, f"jobs and warm standbys for {partitions}")

    with Feed(kafka, auctions.bids) as feed:
        faults = Faults(cluster, auctions, feed)
        scale(total=1, rank=2)
        faults.output_flows("at first")
        faults.restart_store(s3)
        faults.kill_worker()
        scale(total=2, rank=1)
        faults.output_flows("after a split and a merge")

    auctions.check(cluster, feed, lambda: cluster.call("stop", name))
    assert partitions_objects()
    cluster.call("config", "set", "trash_retention", "1s")
    cluster.call("delete", name)
    cluster.until(lambda: not partitions_objects(), "the deleting of its objects")


class Careless(BaseHTTPRequestHandler):
    """An S3 server that holds nothing, and takes every write whatever its condition."""

    def do_GET(self):
        self.send_error(404)

    def do_PUT(self):
        self.rfile.read(int(self.headers["content-length"]))
        self.send_response(200)
        self.send_header("etag", '"1"')
        self.end_headers()

    do_POST = do_PUT


def test_an_s3_server_that_ignores_conditional_writes_is_refused(cluster):
    with HTTPServer(("127.0.0.1", 0), Careless) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        cluster.store_on_s3(f"http://127.0.0.1:{server.server_port}")
        controller = ["controller", "--etcd", cluster.etcd, "--namespace", cluster.namespace]
        for role in (controller, ["worker", "--id", "w", "--controller", free_address()]):
            flags = ["--store", cluster.store, "--listen", free_address()]
            refusal = cluster.tailrace.call(*role, *flags, status=1).stderr
            assert "ignores conditional writes" in refusal
        server.shutdown()


def test_a_throttled_pipeline_flows_with_no_leader(cluster, out, tmp_path):
    rate = 500
    read = {"source": {"type": "generator", "partitions": 2}, "select": {"url": "url"}}
    document = pipeline(
        {"read": read | {"output": "bids"}},
        ["bids"],
        tuning={"read": {"throttler": "intake", "desired_concurrency": 2}},
    )
    document["dynamic_spec"]["throttlers"] = {"intake": {"rate": f"{rate}/s"}}
    bids = out("bids")
    cluster.start(controllers=1, workers=2)
    keep_slow_workers(cluster)
    began = time.monotonic()
    cluster.apply(with_absolute_paths(document, tmp_path))
    cluster.until(lambda: bids.count() > 2 * rate, "output")
    before = placement(cluster.until_healthy("test"))
    assert set(before.values()) == set(cluster.workers)

    leader = cluster.leader()
    leader.kill()
    # Far more than the jobs can have fetched ahead.
    wanted = bids.count() + 6 * rate
    cluster.until(lambda: bids.count() > wanted, "output with no leader")
    leader.start()
    assert placement(cluster.until_healthy("test")) == before
    wanted = bids.count() + rate
    cluster.until(lambda: bids.count() > wanted, "output under the new leader")

    # A slow machine only lowers the count. Each of the two leaders may allow a burst of a second.
    assert bids.count() <= rate * (time.monotonic() - began + 2)
    cluster.call("stop", "test")
    urls = [row["url"] for row in bids.rows()]
    assert len(set(urls)) == len(urls)


def test_a_stalled_sink_is_named_and_loses_nothing(cluster, kafka):
    # Each worker's share of the input is more than its whole budget.
    count, padding = 40_000, "x" * 1000
    source = kafka.topic("events", partitions=2)
    source.write({"id": number, "padding": padding} for number in range(count))
    name, missing = kafka.unique("stalled"), kafka.unique("missing")
    schema = {"id": "int64", "padding": "string"}
    sink = {"type": "kafka", "resource": "kafka", "input": "events", "topic": missing}
    cluster.worker_flags += ["--memory", "16MiB"]
    cluster.start(controllers=1, workers=2)
    read = kafka_reader(source, {"schema": schema, "finite": True})
    document = pipeline({"read": read}, [], name=name, kafka=kafka, sinks={"archive": sink})
    cluster.apply(document)

    status = cluster.until_status(
        name,
        lambda status: status["reason_code"] == "topic_missing" and status["counts"]["read"] > 0,
        "the stall",
    )
    assert (status["state"], status["healthy"]) == ("working", False)
    assert "`archive`" in status["reason"]
    text = cluster.call("status", name).stdout
    assert "`archive`" in text
    assert missing in text
    status = cluster.status(name)
    assert status["counts"]["read"] < count / 2
    assert status["counts"]["written"] == 0

    target = kafka.create(missing)
    cluster.until_state(name, "completed")
    assert columns(target.rows(), "id", "padding") == [(n, padding) for n in range(count)]


def test_a_pause_in_one_pipeline_leaves_another_alone(cluster, kafka, out, tmp_path):
    cluster.start(controllers=1, workers=1)
    keep_slow_workers(cluster)
    topics = {name: kafka.topic(name) for name in ("sound", "broken")}
    for name, topic in topics.items():
        read = kafka_reader(topic, output=name)
        document = pipeline({"read": read}, [name], name=name, kafka=kafka)
        cluster.apply(with_absolute_paths(document, tmp_path))
        topic.write([event(1, 0)])
        cluster.until(out(name).count, f"output from {name}")
    before = placement(cluster.until_healthy("sound"))

    topics["broken"].write([b"not JSON", event(2, 1)])
    status = cluster.until_state("broken", "paused")
    assert not status["healthy"]
    assert topics["broken"].name in status["reason"]

    topics["sound"].write([event(2, 1)])
    cluster.until(lambda: out("sound").count() == 2, "more output from sound")
    assert placement(cluster.until_healthy("sound")) == before
    assert columns(out("sound").rows(), "k") == [(1,), (2,)]
    assert columns(out("broken").rows(), "k") == [(1,)]
