"""Tailrace, in one process and as a cluster."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import servers
from engines import Job, Run
from failure import RunFailed

STATUS_INTERVAL = 0.5


@dataclass(frozen=True)
class Tailrace:
    binary: Path
    overlays: list[Path]
    memory: str = field(default="1GiB", kw_only=True)

    @contextmanager
    def prepared(self, job: Job) -> Iterator[Run]:
        yield Run(self._run(job))

    def _run(self, job: Job, *changes: Path) -> list[str]:
        flags = ["--data-dir", "data", "--memory", self.memory]
        return [str(self.binary), "run", *flags, *self._files(job, *changes)]

    def _files(self, job: Job, *changes: Path) -> list[str]:
        files = [job.workload / "tailrace.yaml", *changes, *self.overlays]
        return [argument for file in files for argument in ("-f", str(file))]


class TailraceCluster(Tailrace):
    """One controller and three workers, on etcd and PostgreSQL."""

    @contextmanager
    def prepared(self, job: Job) -> Iterator[Run]:
        with servers.started(self.binary, job.scratch) as cluster:
            asked = 0.0

            def is_done() -> bool:
                nonlocal asked
                if time.monotonic() - asked < STATUS_INTERVAL:
                    return False
                status, asked = cluster.status(job.workload.name), time.monotonic()
                if any(report["needs_person"] for report in status["jobs"]):
                    raise RunFailed(status["reason"])
                return bool(status["state"] == "completed")

            yield Run(
                cluster.command("apply", *self._files(job)),
                servers=[server.process for server in cluster.controllers + cluster.workers],
                store=cluster.postgres,
                is_done=is_done,
            )
