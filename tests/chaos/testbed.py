"""The processes of a run. Every call between them goes through the proxy."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

import yaml

from cluster import Cluster
from driver import Tailrace
from functions import SDK
from proxy import Proxy, port_of
from schedule import CONTROLLERS, JOBS, WORKERS
from services import Service

PIPELINE = "chaos"
SPEC = Path(__file__).resolve().with_name("pipeline.yaml")
COMPANION = str(SPEC.with_name("tally.py"))
# Short, so that brief faults cause failovers, hand-overs and abandoned cuts.
SETTINGS = {
    "worker_timeout": "3s",
    "rebalance_delay": "2s",
    "balance_interval": "3s",
    "move_timeout": "15s",
    "cut_timeout": "10s",
}
WORKER_FLAGS = ["--memory", "16MiB", "--leave-timeout", "10s"]


class SharedTailrace(Tailrace):
    """Starts processes for several threads, and knows a server by its advertised address."""

    def __init__(self, binary, folder):
        super().__init__(binary, folder)
        self.names = {}
        self._pids = {}
        self._spawning = threading.Lock()

    def pids(self):
        """With the lock, a server is known here before its first connection is looked up."""
        with self._spawning:
            return dict(self._pids)

    def spawn(self, *arguments):
        with self._spawning:
            process = super().spawn(*arguments)
            for name in (self.names[word] for word in arguments if word in self.names):
                self._pids[name] = process.pid
                log = f"{len(self._processes) - 1:03}.err"
                (self.folder / "logs" / f"{name}-{log}").symlink_to(log)
            return process


class ProxiedCluster(Cluster):
    # The controllers' fronts, in place of their own addresses.
    addresses = ""


class Testbed:
    """`cleanup` is an `ExitStack`, which ends all that was started."""

    def __init__(self, binary, folder, cleanup):
        self.servers = {}
        # Each computation's jobs, as last applied.
        self.jobs = dict(JOBS)
        self.services = {
            name: Service(script, folder / script, {})
            for name, script in {"kafka": "kafka", "etcd": "etcd", "store": "postgres"}.items()
        }
        for service in self.services.values():
            cleanup.callback(service.stop)
        with ThreadPoolExecutor() as threads:
            list(threads.map(Service.start, self.services.values()))
        tailrace = SharedTailrace(binary, folder)
        self.proxy = Proxy(tailrace.pids)
        cleanup.callback(self.proxy.close)
        cleanup.callback(tailrace.close)
        self.proxy.ports["kafka"] = port_of(self.services["kafka"].url)
        tailrace.env |= {
            "KAFKA": self.proxy.front("kafka", kafka=True),
            "PYTHON": sys.executable,
            "COMPANION": COMPANION,
            "PYTHONPATH": SDK,
        }
        self.cluster = ProxiedCluster(tailrace, self._proxied("etcd"), self._proxied("store"))
        self._start_servers()

    def apply(self, jobs):
        """Starts the command that gives the pipeline so many jobs."""
        document = yaml.safe_load(SPEC.read_text())
        for name, tuning in document["dynamic_spec"]["computations"].items():
            tuning["desired_concurrency" if name == "read" else "partitions"] = jobs[name]
        return self.cluster.spawn("apply", "-f", self.cluster.tailrace.spec(document))

    def _start_servers(self):
        cluster = self.cluster
        fronts = {name: self.proxy.front(name) for name in (*CONTROLLERS, *WORKERS)}
        cluster.addresses = ",".join(fronts[name] for name in CONTROLLERS)
        cluster.worker_flags = [*WORKER_FLAGS, "--allow-command", f"{sys.executable} {COMPANION}"]
        for name, front in fronts.items():
            cluster.tailrace.names[front] = name
            add = cluster.add_worker if name in WORKERS else cluster.add_controller
            self.servers[name] = add("--advertise", front)
            self.proxy.ports[name] = port_of(self.servers[name].address)
        cluster.until_joined(*WORKERS)
        for key, value in SETTINGS.items():
            cluster.call("config", "set", key, value)

    def _proxied(self, name):
        url = self.services[name].url
        self.proxy.ports[name] = port = urlsplit(url).port
        return url.replace(f"127.0.0.1:{port}", self.proxy.front(name))
