"""`tailrace run` with more state than memory, on files."""

import json
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import servers
from bars import MIB
from failure import RunFailed
from family import high_water_rss


class Runs:
    """One pipeline, in one process after another."""

    def __init__(self, binary: Path, folder: Path, spec: dict[str, Any], memory_mib: int) -> None:
        self.folder = folder
        self.peak_mib = 0.0
        self._log = folder / "log"
        (folder / "spec.json").write_text(json.dumps(spec))
        self._command = [str(binary), "run", "-f", "spec.json", "--data-dir", "data"]
        self._command += ["--memory", f"{memory_mib}MiB"]
        self._process: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        with self._log.open("ab") as log:
            self._process = subprocess.Popen(self._command, cwd=self.folder, stdout=log, stderr=log)

    def has_completed(self) -> bool:
        assert self._process
        self.peak_mib = max(self.peak_mib, high_water_rss(self._process.pid) / MIB)
        if self._process.poll():
            raise RunFailed(f"the run failed:\n{self._log.read_text()[-4000:]}")
        return self._process.returncode == 0

    def until(self, condition: Callable[[], bool], what: str) -> None:
        servers.until(lambda: self.has_completed() or condition(), what, 0.01)

    def watch(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        self.until(lambda: time.monotonic() > end, "its end")

    def kill(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()

    def table_mib(self) -> float:
        files = (self.folder / "data/tailrace-store/tables").rglob("*")
        return sum(file.stat().st_size for file in files if file.is_file()) / MIB
