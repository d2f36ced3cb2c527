"""A cluster on loopback: etcd, PostgreSQL, controllers and workers."""

import json
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import psutil

import services
from failure import RunFailed

PATIENCE = 300
T = TypeVar("T")


def until(
    condition: Callable[[], T | None], what: str, interval: float = 0.05, patience: int = PATIENCE
) -> T:
    deadline = time.monotonic() + patience
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise RunFailed(f"{patience}s passed without {what}")
        time.sleep(interval)
    return value


class Server:
    """It keeps its address through restarts."""

    def __init__(self, name: str, command: list[str], folder: Path) -> None:
        self.name = name
        self.address = "127.0.0.1:0"
        self._command = command
        self._log = folder / f"{name}.log"
        self.start()

    @property
    def log(self) -> str:
        return self._log.read_text(errors="replace")

    @property
    def last_term(self) -> int:
        """The latest in which a controller has led since it started, or 0."""
        return max(map(int, re.findall(r"leading, in term (\d+)", self.log)), default=0)

    def start(self) -> None:
        command = [*self._command, "--listen", self.address]
        with self._log.open("wb") as log:
            self._child = subprocess.Popen(command, cwd=self._log.parent, stdout=log, stderr=log)
        self.process = psutil.Process(self._child.pid)

    def await_address(self) -> None:
        def address() -> re.Match[str] | None:
            self.check()
            return re.search(r"listening on (\S+)\s", self.log)

        self.address = until(address, f"{self.name}'s address")[1]

    def check(self) -> None:
        if (status := self._child.poll()) is not None:
            raise RunFailed(f"{self.name} ended with status {status}:\n{self.log[-8000:]}")

    def stop(self) -> None:
        """SIGTERM, and a clean exit."""
        self._child.terminate()
        until(lambda: self._child.poll() is not None, f"{self.name}'s exit")
        if self._child.returncode != 0:
            self.check()

    def kill(self) -> None:
        self._child.kill()
        self._child.wait()


@dataclass(frozen=True)
class Cluster:
    binary: Path
    folder: Path
    """Everyone's working directory. Specs may write under it."""
    postgres: psutil.Process
    store: str
    """The URL of that server."""
    controllers: list[Server]
    workers: list[Server]

    def command(self, *arguments: str, via: Server | None = None) -> list[str]:
        addresses = ",".join(server.address for server in ([via] if via else self.controllers))
        return [str(self.binary), *arguments, "--controller", addresses]

    def call(self, *arguments: str, via: Server | None = None) -> str:
        done = subprocess.run(self.command(*arguments, via=via), capture_output=True, text=True)
        if done.returncode != 0:
            raise RunFailed(f"`{arguments[0]}` failed: {done.stderr}")
        return done.stdout

    def apply(self, document: dict[str, Any]) -> None:
        path = self.folder / "spec.json"
        path.write_text(json.dumps(document))
        self.call("apply", "-f", str(path))

    def status(self, name: str, via: Server | None = None) -> dict[str, Any]:
        for worker in self.workers:
            worker.check()
        return dict(json.loads(self.call("status", name, "--json", via=via)))

    def placement(self, name: str, via: Server | None = None) -> dict[int, str]:
        """Waits for the pipeline to be healthy, and gives each job's worker."""

        def jobs() -> dict[int, str] | None:
            status = self.status(name, via)
            return {job["id"]: job["worker"] for job in status["jobs"] if status["healthy"]}

        return until(jobs, f"{name} being healthy")


@contextmanager
def started(
    binary: Path, folder: Path, controllers: int = 1, workers: int = 3, memory: int | None = None
) -> Iterator[Cluster]:
    with ExitStack() as stack:
        homes = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tailrace-bench-")))
        # Under root, PostgreSQL runs as another user, who must be able to reach its folder.
        os.chmod(homes, 0o711)
        etcd = stack.enter_context(services.started("etcd", homes / "etcd"))
        postgres = stack.enter_context(services.started("postgres", homes / "postgres"))
        cluster = Cluster(binary, folder, postgres.process, postgres.address, [], [])

        def serve(name: str, command: list[str]) -> Server:
            server = Server(name, [*command, "--store", postgres.address], folder)
            stack.callback(server.kill)
            server.await_address()
            return server

        for number in range(1, controllers + 1):
            command = [str(binary), "controller", "--etcd", etcd.address]
            cluster.controllers.append(serve(f"c{number}", command))
        flags = ["--allow-path", str(folder), *(["--memory", str(memory)] if memory else [])]
        for name in (f"w{number}" for number in range(1, workers + 1)):
            cluster.workers.append(serve(name, cluster.command("worker", "--id", name, *flags)))

        def have_joined() -> bool:
            listed = cluster.call("workers", "--json")
            return all(f'"{worker.name}"' in listed for worker in cluster.workers)

        until(have_joined, "the workers' joining")
        yield cluster
