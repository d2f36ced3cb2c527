"""A test's own etcd, PostgreSQL or S3 server, which it may crash without disturbing any other."""

import os
import shlex
import subprocess
from pathlib import Path

SCRIPTS = Path(__file__).resolve().parents[1] / "services"


class Service:
    def __init__(self, name, folder, env):
        self.name = name
        self.folder = folder
        self.url = None
        self._env = os.environ | env

    def start(self):
        variables = dict(word.partition("=")[::2] for word in shlex.split(self._run("start")))
        self.variables = variables
        self.url = variables[f"TAILRACE_TEST_{self.name.upper()}"]
        return self

    def stop(self):
        """A crash. It starts again with the same data and address."""
        self._run("stop")

    def _run(self, action):
        command = [SCRIPTS / f"{self.name}.sh", action, self.folder]
        return subprocess.check_output(command, env=self._env, text=True)
