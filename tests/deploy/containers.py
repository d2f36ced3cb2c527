"""Runs a container's command as a local process, confined as a container would be.

This machine's /usr and the dev build stand in for the image. Its ENTRYPOINT, USER and WORKDIR are
read from the Dockerfile.
"""

import contextlib
import json
import os
import re
import signal
import sys
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from driver import Process
from network import Host

CHECKOUT = Path(__file__).resolve().parents[2]


def instruction(name: str) -> str:
    """The argument of the Dockerfile's last such instruction."""
    return re.findall(rf"^{name} (.*)", (CHECKOUT / "deploy/Dockerfile").read_text(), re.M)[-1]


ENTRYPOINT: list[str] = json.loads(instruction("ENTRYPOINT"))


@dataclass
class Confinement:
    """The root is read-only, and there are no capabilities."""

    host: Host
    hosts_file: Path
    # Whether it is the example's image, with Python.
    is_example: bool
    env: dict[str, str]
    user: str = instruction("USER")
    groups: list[int] = field(default_factory=list)
    directory: str = instruction("WORKDIR")
    # By the path inside: the folder, and whether it is read-only.
    mounts: dict[str, tuple[Path, bool]] = field(default_factory=dict)

    def wrap(self, command: list[str]) -> list[str]:
        system = ["/usr", "/bin", "/lib", "/lib64", "/etc/alternatives", "/etc/nsswitch.conf"]
        files = {path: path for path in system} | {
            "/etc/hosts": str(self.hosts_file),
            "/opt/bin/tailrace": os.path.abspath(os.environ["TAILRACE_TEST_BINARY"]),
        }
        env = {"PATH": "/opt/bin:/usr/bin:/bin"}
        if self.is_example:
            files |= {path: path for path in (sys.base_prefix, sys.prefix)} | {
                "/opt/app": str(CHECKOUT / "deploy/example"),
                "/opt/sdk": str(CHECKOUT / "companion-sdk/python/src"),
            }
            env = {"PATH": f"{sys.prefix}/bin:{env['PATH']}", "PYTHONPATH": "/opt/sdk"}

        words = ["nsenter", f"--net={self.host.namespace}", "bwrap", "--cap-add", "ALL"]
        words += ["--unshare-pid", "--as-pid-1", "--proc", "/proc", "--dev", "/dev"]
        binds = [(path, source, "--ro-bind-try") for path, source in files.items()]
        for path, (source, read_only) in self.mounts.items():
            binds.append((path, str(source), "--ro-bind" if read_only else "--bind"))
        for path, source, how in binds:
            # Left to itself, bwrap makes a mount's parents for root alone.
            words += ["--dir", os.path.dirname(path), how, source, path]
        words += ["--dir", self.directory, "--remount-ro", "/", "--chdir", self.directory]
        words += ["--clearenv"]
        for name, value in (env | self.env).items():
            words += ["--setenv", name, value]
        uid, gid = self.user.split(":")
        groups = ",".join(map(str, [gid, *self.groups]))
        words += ["setpriv", f"--reuid={uid}", f"--regid={gid}", f"--groups={groups}"]
        return [*words, "--no-new-privs", "--inh-caps=-all", "--bounding-set=-all", "--", *command]


class Container(Process):
    def __init__(self, confinement: Confinement, command: list[str], logs: Path) -> None:
        super().__init__(confinement.wrap(command), "/", os.environ, logs)
        self.confinement = confinement

    @property
    def status(self) -> int | None:
        return self._child.poll()

    def signal(self, number: int) -> None:
        """To its process 1, whose end is that of all the others."""
        with contextlib.suppress(psutil.NoSuchProcess):
            for first in psutil.Process(self.pid).children() if self.running else []:
                first.send_signal(number)

    def kill(self) -> bool:
        while self.running:
            self.signal(signal.SIGKILL)
        return True
