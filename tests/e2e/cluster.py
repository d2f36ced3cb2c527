"""Real controllers and workers on loopback, with an etcd namespace and a store of their own.

def test_it(cluster):
    cluster.start(controllers=1, workers=2)
    cluster.apply(pipeline(...))
    cluster.until_state("test", "completed")
"""

import contextlib
import json
import random
import re
import signal
import socket
import time
import uuid
from urllib.parse import quote

from buckets import ACCESS_KEY, SECRET_KEY
from driver import PATIENCE

_given = set()


def free_address():
    """Below the range that outgoing connections use, so that none takes it during a restart."""
    while True:
        port = random.SystemRandom().randrange(10000, 30000)
        if port not in _given:
            with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
                _given.add(port)
                return f"127.0.0.1:{port}"


def placement(status):
    """A job that is started again has another id."""
    return {job["id"]: job["worker"] for job in status["jobs"]}


class Server:
    """A controller or a worker. It keeps its address and its `arguments` through restarts."""

    def __init__(self, tailrace, name, address, arguments):
        self.name = name
        self.address = address
        self.arguments = arguments
        self.process = None
        self.state = "down"
        self._tailrace = tailrace

    @property
    def log(self):
        """Of its present life."""
        return self.process.stderr

    def start(self):
        self.process = self._tailrace.spawn(*self.arguments, "--listen", self.address)
        self.process.until(lambda: "listening on" in self.log, "its address")
        self.state = "up"
        return self

    def stop(self):
        """SIGTERM, and a clean exit."""
        self.state = "down"
        self.process.stop()

    def kill(self):
        self.state = "down"
        assert self.process.kill(), f"{self.name} had ended by itself:\n{self.log[-4000:]}"

    def restart(self):
        self.kill()
        self.start()

    def freeze(self):
        self.state = "frozen"
        self.process.signal(signal.SIGSTOP)

    def thaw(self):
        self.state = "up"
        self.process.signal(signal.SIGCONT)


class Cluster:
    """Change `etcd`, `store` and the lists of flags before `start`."""

    def __init__(self, tailrace, etcd, postgres):
        self.tailrace = tailrace
        self.namespace = f"test_{uuid.uuid4().hex[:12]}"
        self.etcd = etcd
        self.store = f"{postgres}?schema={self.namespace}"
        # For both kinds of server, such as tokens and TLS.
        self.server_flags = []
        self.controller_flags = []
        self.worker_flags = ["--allow-path", tailrace.folder]
        self.client_flags = []
        self.controllers = []
        # By id: w1, w2 and so on.
        self.workers = {}

    @property
    def addresses(self):
        return ",".join(controller.address for controller in self.controllers)

    def store_on_s3(self, endpoint):
        """In place of PostgreSQL. `endpoint` is that of a server of tests/services/s3.sh."""
        env = self.tailrace.env
        for name in [name for name in env if name.startswith("AWS_")]:
            del env[name]
        env |= {"AWS_ACCESS_KEY_ID": ACCESS_KEY, "AWS_SECRET_ACCESS_KEY": SECRET_KEY}
        cache = self.tailrace.folder / "cache"
        self.store = (
            f"s3://stores/{self.namespace}?endpoint={endpoint}&cache_dir={quote(str(cache))}"
        )

    def start(self, controllers=1, workers=2):
        """Returns once the leader has heard from every worker."""
        for _ in range(controllers):
            self.add_controller()
        for _ in range(workers):
            self.add_worker()
        self.until_joined(*self.workers)
        return self

    def add_controller(self, *flags):
        """Only workers that are added later are given its address."""
        name = f"c{len(self.controllers) + 1}"
        arguments = ["controller", "--etcd", self.etcd, "--namespace", self.namespace]
        self.controllers.append(self._server(name, *arguments, *self.controller_flags, *flags))
        return self.controllers[-1]

    def add_worker(self, *flags):
        name = f"w{len(self.workers) + 1}"
        arguments = ["worker", "--id", name, "--controller", self.addresses]
        self.workers[name] = self._server(name, *arguments, *self.worker_flags, *flags)
        return self.workers[name]

    def spawn(self, *arguments, via=None):
        """Starts a client command. It is given every controller's address, or only `via`'s."""
        addresses = via.address if via else self.addresses
        return self.tailrace.spawn(*arguments, "--controller", addresses, *self.client_flags)

    def call(self, *arguments, status=0, via=None):
        """Runs a client command to its end, and checks its exit status."""
        return self.spawn(*arguments, via=via).wait(status)

    def json(self, *arguments, via=None):
        return json.loads(self.call(*arguments, "--json", via=via).stdout)

    def apply(self, document, *flags, status=0):
        """`document` is YAML text or a dict."""
        return self.call("apply", "-f", self.tailrace.spec(document), *flags, status=status)

    def status(self, name):
        return self.json("status", name)

    def leader(self):
        """Waits until a controller that is up says that it leads, and returns it."""

        def claimant():
            terms = {}
            for controller in self.controllers:
                events = re.findall(r"leading, in term (\d+)|stepping down", controller.log)
                if controller.state == "up" and events and events[-1]:
                    terms[int(events[-1])] = controller
            return terms and terms[max(terms)]

        return self.until(claimant, "a leader")

    def until(self, condition, what, timeout=PATIENCE):
        """Waits for `condition()` to be true, and returns it. Fails if a server ends by itself."""
        deadline = time.monotonic() + timeout
        while not (value := condition()):
            for server in self._servers():
                if server.state != "down" and not server.process.running:
                    raise AssertionError(f"{server.name} ended before {what}\n{self.logs()}")
            if time.monotonic() > deadline:
                raise AssertionError(f"{timeout}s passed without {what}\n{self.logs()}")
            time.sleep(0.1)
        return value

    def until_status(self, name, condition, what, timeout=PATIENCE):
        """Waits for a status of which `condition` is true, and returns that status."""
        seen = []

        def check():
            seen[:] = [self.status(name)]
            return condition(seen[0])

        try:
            self.until(check, what, timeout)
        except AssertionError as failure:
            failure.add_note(f"The last status: {json.dumps(seen)}")
            raise
        return seen[0]

    def until_state(self, name, state):
        return self.until_status(name, lambda s: s["state"] == state, f"{name} being {state}")

    def until_healthy(self, name):
        return self.until_status(
            name, lambda s: s["state"] == "working" and s["healthy"], f"{name} being healthy"
        )

    def until_joined(self, *workers):
        def have_joined():
            listed = self.call("workers", "--json").stdout
            return all(f'"{worker}"' in listed for worker in workers)

        self.leader()
        self.until(have_joined, f"the joining of {', '.join(workers)}")

    def logs(self):
        return "\n".join(f"--- {s.name} ({s.state})\n{s.log[-2000:]}" for s in self._servers())

    def _servers(self):
        return [*self.controllers, *self.workers.values()]

    def _server(self, name, *arguments):
        arguments = [*arguments, "--store", self.store, *self.server_flags]
        return Server(self.tailrace, name, free_address(), arguments).start()
