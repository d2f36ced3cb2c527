"""The benchmark's Java programs: their commands, and speaking to one in lines."""

import select
import subprocess
from pathlib import Path

from checkout import jars
from failure import RunFailed
from servers import PATIENCE


def sized(heap: str, collector: str = "Parallel") -> list[str]:
    return [f"-Xms{heap}", f"-Xmx{heap}", f"-XX:+Use{collector}GC"]


def arguments(settings: dict[str, str]) -> list[str]:
    return [f"{name}={value}" for name, value in settings.items()]


def compiled(source: Path, pom: Path, folder: Path, *flags: str) -> list[str]:
    """The command that runs it, with `flags` for the JVM."""
    libraries = f"{jars(pom.name.partition('.')[0], pom)}/*"
    subprocess.run(["javac", "-proc:none", "-cp", libraries, "-d", folder, source], check=True)
    return [
        "java",
        *flags,
        "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
        f"-Djava.io.tmpdir={folder}",
        "-cp",
        f"{libraries}:{folder}",
        source.stem,
    ]


class Program:
    def __init__(self, name: str, command: list[str], folder: Path) -> None:
        self.name = name
        self._command = command
        self._log = folder / f"{name}.log"
        self.start()

    def start(self) -> None:
        pipe, folder = subprocess.PIPE, self._log.parent
        with self._log.open("ab") as log:
            self.child = subprocess.Popen(
                self._command, bufsize=0, cwd=folder, stdin=pipe, stdout=pipe, stderr=log
            )
        assert self.child.stdin
        assert self.child.stdout
        self._input, self._output = self.child.stdin, self.child.stdout

    def prompt(self) -> None:
        try:
            self._input.write(b"\n")
        except BrokenPipeError:
            raise self.failure("has ended") from None

    def line(self, what: str) -> bytes:
        ready, _, _ = select.select([self._output], [], [], PATIENCE)
        if not ready or not (line := self._output.readline()):
            raise self.failure(f"did not get as far as {what}")
        return line

    def end_input(self) -> None:
        self._input.close()

    def wait(self, status: int, what: str) -> None:
        try:
            if self.child.wait(PATIENCE) != status:
                raise self.failure(f"ended with status {self.child.returncode}")
        except subprocess.TimeoutExpired:
            raise self.failure(f"waited {PATIENCE}s for {what}") from None

    def kill(self) -> None:
        self.child.kill()
        self.child.wait()

    def failure(self, problem: str) -> RunFailed:
        return RunFailed(f"{self.name} {problem}:\n{self._log.read_text(errors='replace')[-8000:]}")
