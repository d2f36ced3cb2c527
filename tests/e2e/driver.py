"""Runs the `tailrace` binary."""

import json
import os
import re
import signal
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

import yaml

CHECKOUT = Path(__file__).resolve().parents[2]
SPECS = CHECKOUT / "specs"
# The flags that let a run take client commands.
LISTEN = ("--listen", "127.0.0.1:0")

# Generous, since only a failing test waits it out.
PATIENCE = 120


class Summary(NamedTuple):
    read: int
    written: int
    late: int = 0
    bad: int = 0


class Process:
    """One call of the binary. Its output goes to files, so that it never blocks on a pipe."""

    def __init__(self, command, folder, env, logs):
        self._stdout, self._stderr = logs.with_suffix(".out"), logs.with_suffix(".err")
        with self._stdout.open("wb") as stdout, self._stderr.open("wb") as stderr:
            self._child = subprocess.Popen(
                command,
                cwd=folder,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                # Python ignores SIGXFSZ, and so must a child whose writes a test makes fail.
                restore_signals=False,
            )

    @property
    def stdout(self):
        return self._stdout.read_text()

    @property
    def stderr(self):
        return self._stderr.read_text(errors="replace")

    @property
    def pid(self):
        return self._child.pid

    @property
    def running(self):
        return self._child.poll() is None

    @property
    def summary(self):
        counts = r"read ([\d,]+), written ([\d,]+), late ([\d,]+), bad ([\d,]+) in "
        found = re.findall(counts, self.stderr)
        assert found, self._explain("it printed no summary")
        return Summary(*(int(count.replace(",", "")) for count in found[-1]))

    @property
    def address(self):
        """Where a run that was given `--listen` takes client commands."""
        return self.until(lambda: re.search(r"listening on (\S+)", self.stderr), "an address")[1]

    def until(self, condition, what, timeout=PATIENCE):
        """Waits for `condition()` to be true, and returns it. Fails if the process ends first."""
        deadline = time.monotonic() + timeout
        while True:
            running = self.running
            if value := condition():
                return value
            assert running, self._explain(f"it ended before {what}")
            assert time.monotonic() < deadline, self._explain(f"{timeout}s passed without {what}")
            time.sleep(0.01)

    def wait(self, status=0, timeout=PATIENCE):
        self.until(lambda: not self.running, "its exit", timeout)
        assert self._child.returncode == status, self._explain(f"expected exit status {status}")
        return self

    def signal(self, number):
        self._child.send_signal(number)

    def stop(self):
        """Asks it to drain, and waits for it to exit cleanly."""
        self.signal(signal.SIGTERM)
        return self.wait()

    def kill(self):
        """`kill -9`. Returns whether that is what ended it."""
        self._child.kill()
        return self._child.wait() == -signal.SIGKILL

    def _explain(self, problem):
        return (
            f"{problem} (exit status {self._child.poll()})\n"
            f"{self._stderr} ends:\n{self.stderr[-4000:]}"
        )


class Tailrace:
    def __init__(self, binary, folder):
        self.binary = binary
        self.folder = folder
        # Variables for later calls. The developer's own flags must not reach the tests.
        self.env = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("TAILRACE_") or name.startswith("TAILRACE_TEST_")
        }
        self._processes = []
        (folder / "logs").mkdir()

    def spec(self, content, name="pipeline.yaml"):
        """Writes a spec or an overlay, given as YAML text or as a dict, and returns its path."""
        path = self.folder / name
        text = content if isinstance(content, str) else yaml.safe_dump(content, sort_keys=False)
        path.write_text(text)
        return path

    def spawn(self, *arguments):
        logs = self.folder / "logs" / f"{len(self._processes):03}"
        process = Process([self.binary, *arguments], self.folder, self.env, logs)
        self._processes.append(process)
        return process

    def call(self, *arguments, status=0):
        """Runs any command to its end, and checks its exit status."""
        return self.spawn(*arguments).wait(status)

    def start(self, *specs, flags=()):
        """Starts `tailrace run`. Every run of one test has the same data directory."""
        files = [argument for spec in specs for argument in ("-f", spec)]
        return self.spawn("run", *files, "--data-dir", "data", *flags)

    def run(self, *specs, flags=(), status=0):
        return self.start(*specs, flags=flags).wait(status)

    def status(self, name, run):
        return json.loads(self.call("status", name, "--controller", run.address, "--json").stdout)

    def close(self):
        for process in self._processes:
            process.kill()
