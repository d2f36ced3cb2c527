"""The job on a Tailrace cluster."""

import json
from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import servers
from broker import Broker
from console import existing
from servers import Cluster, Server

SPEC = Path(__file__).with_name("tailrace.yaml")
NAME = "totals"
TRANSFORM = "total"


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--overlay", type=existing, help="an overlay on Tailrace's spec")


@dataclass(frozen=True)
class Pipeline:
    cluster: Cluster

    def in_turn(self) -> list[Server]:
        """The leader goes before the other controller, so that each leads when it is stopped."""
        controllers = sorted(self.cluster.controllers, key=lambda server: -server.last_term)
        return [*self.cluster.workers, *controllers]

    def restart(self, server: Server) -> None:
        server.stop()
        server.start()
        server.await_address()

    def settle(self) -> list[dict[str, Any]]:
        """Waits until any one server could go, and gives the jobs."""
        return servers.until(self._settled_jobs, "health and warm standbys", interval=0.5)

    def _settled_jobs(self) -> list[dict[str, Any]] | None:
        balance = json.loads(self.cluster.call("balance", "--json"))
        staying = [worker for worker in balance["workers"] if not worker["leaving"]]
        if len(staying) < len(self.cluster.workers) or balance["pending"] or balance["running"]:
            return None
        status = self.cluster.status(NAME)
        jobs: list[dict[str, Any]] = status["jobs"]
        warm = [standby["computation"] for standby in status["standbys"] if standby["warm"]]
        alone = len(self.cluster.workers) == 1
        covered = alone or sorted(warm) == sorted(job["computation"] for job in jobs)
        return jobs if status["healthy"] and covered else None


@contextmanager
def started(
    binary: Path, kafka: Broker, folder: Path, *overlays: Path | None, redundant: bool = True
) -> Iterator[Pipeline]:
    """With no redundancy there is one controller, one worker and no standby."""
    spec = folder / SPEC.name
    spec.write_text(SPEC.read_text().replace("${KAFKA}", kafka.address))
    files = [spec, SPEC.with_name("standbys.yaml") if redundant else None, *overlays]
    controllers, workers = (2, 3) if redundant else (1, 1)
    with servers.started(binary, folder, controllers, workers) as cluster:
        cluster.call("apply", *(word for file in files if file for word in ("-f", str(file))))
        yield Pipeline(cluster)
