"""/healthz and /readyz."""

import signal
from collections.abc import Callable

from cluster import Cluster, Server, free_address
from pipelines import pipeline, totals
from probes import probe
from services import Service


class Probed:
    def __init__(self, add: Callable[..., Server], *flags: str) -> None:
        self.address = free_address()
        self.server = add("--probe-listen", self.address, *flags)

    def is_ready(self) -> bool:
        assert probe(self.address, "/healthz") == 200
        return {200: True, 503: False}[probe(self.address, "/readyz")]


def test_servers_get_ready_with_no_pipeline_and_stay_so_with_no_leader(
    cluster: Cluster, own_service: Callable[[str], Service]
) -> None:
    etcd = own_service("etcd")
    etcd.stop()
    cluster.etcd = etcd.url
    controllers = [Probed(cluster.add_controller) for _ in range(2)]
    worker = Probed(cluster.add_worker, "--zone", "", "--memory-limit", "512MiB")
    servers = [*controllers, worker]
    cluster.until(lambda: "no contact with the leader" in worker.server.log, "its complaint")
    assert not any(server.is_ready() for server in servers)
    for path in ("/", "/metrics", "/api/v1/pipelines"):
        assert probe(controllers[0].address, path) == 404

    etcd.start()
    cluster.until(lambda: all(server.is_ready() for server in servers), "readiness")
    assert cluster.json("workers")[0]["memory"]["budget"] == 288 << 20

    cluster.store += "_other"
    astray = [Probed(cluster.add_controller), Probed(cluster.add_worker)]
    cluster.until(lambda: "different stores" in astray[1].server.log, "the store's refusal")
    assert not any(server.is_ready() for server in astray)

    leader = cluster.leader()
    etcd.stop()
    cluster.until(lambda: "stepping down" in leader.log, "the end of its term")
    assert all(server.is_ready() for server in servers)


def test_a_worker_is_ready_from_warm_standbys_until_it_leaves(cluster: Cluster) -> None:
    cluster.add_controller()
    first = Probed(cluster.add_worker)
    read = {"source": {"type": "generator", "rate": "100/s"}, "output": "events"}
    total = totals(group_by=["auction"], aggregate={"n": "count(*)"})
    tuning = {"total": {"partitions": 2, "standbys": 1}}
    sinks = {"out": {"type": "stdout", "input": "totals"}}
    cluster.apply(pipeline({"read": read, "total": total}, [], sinks=sinks, tuning=tuning))
    cluster.until(first.is_ready, "readiness with nowhere to put a standby")

    second = Probed(cluster.add_worker)
    cluster.until(second.is_ready, "readiness")
    assert [standby["warm"] for standby in cluster.status("test")["standbys"]] == [True, True]

    # With nobody to take its jobs for now, it stays long enough to be asked.
    second.server.freeze()
    first.server.process.signal(signal.SIGTERM)
    first.server.state = "down"
    cluster.until(lambda: "handing over" in first.server.log, "its leaving")
    assert not first.is_ready()
    second.server.thaw()
    first.server.process.wait()
