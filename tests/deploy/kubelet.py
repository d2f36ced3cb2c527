"""Stands in for the kubelets of three nodes, and for the cluster's DNS."""

import threading
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from control_plane import ControlPlane
from driver import PATIENCE
from network import Network
from pods import Pod

T = TypeVar("T")
ZONES = {"node-1": "east", "node-2": "west", "node-3": "north"}


def add_nodes(api: ControlPlane) -> None:
    for name, zone in ZONES.items():
        labels = {"kubernetes.io/hostname": name, "topology.kubernetes.io/zone": zone}
        status = {
            "capacity": {"cpu": "16", "memory": "64Gi", "pods": "110"},
            "conditions": [{"type": "Ready", "status": "True"}],
        }
        node = {"metadata": {"name": name, "labels": labels}, "status": status}
        api.call("POST", "/api/v1/nodes", node)


class Kubelet:
    """Runs the pods of one namespace, once the scheduler has bound them."""

    def __init__(self, api: ControlPlane, network: Network, folder: Path, namespace: str) -> None:
        self.namespace = namespace
        # Every pod that there has been, by uid, oldest first.
        self.pods: dict[str, Pod] = {}
        # Called before a pod gets SIGTERM.
        self.before_stop: Callable[[Pod], None] = lambda _: None
        self._api, self._network, self._folder = api, network, folder
        self._failures: list[str] = []
        self._closing = threading.Event()
        self._threads: list[threading.Thread] = []
        self._in_thread(self._follow)

    def pod(self, part: str) -> Pod:
        """The newest with that in its name."""
        return [pod for pod in list(self.pods.values()) if part in pod.name][-1]

    def until(self, condition: Callable[[], T], what: str, timeout: float = PATIENCE) -> T:
        deadline = time.monotonic() + timeout
        while not (value := condition()):
            assert not self._failures, "\n".join([*self._failures, self.logs()])
            assert time.monotonic() < deadline, f"{timeout}s passed without {what}\n{self.logs()}"
            time.sleep(0.2)
        return value

    def logs(self) -> str:
        return "\n".join(
            f"--- {pod.name} {name} ({container.status})\n{container.stderr[-1500:]}"
            for pod in list(self.pods.values())
            for name, container in list(pod.containers.items())
        )

    def close(self) -> None:
        failures = list(self._failures)
        self._closing.set()
        self._threads[0].join()
        self.before_stop = lambda pod: pod.main.kill()
        for pod in self.pods.values():
            pod.deleted.set()
        for thread in self._threads:
            thread.join()
        for pod in self.pods.values():
            for container in pod.containers.values():
                container.kill()
        assert not failures, "\n".join(failures)

    def _in_thread(self, work: Callable[[], None]) -> None:
        def run() -> None:
            try:
                work()
            except Exception:
                self._failures.append(traceback.format_exc())

        self._threads.append(threading.Thread(target=run))
        self._threads[-1].start()

    def _follow(self) -> None:
        while not self._closing.wait(0.25):
            listed = self._api.items(f"/api/v1/namespaces/{self.namespace}/pods")
            for found in filter(lambda found: "nodeName" in found["spec"], listed):
                uid = found["metadata"]["uid"]
                if uid not in self.pods:
                    pod = self.pods[uid] = Pod(self._api, self._network, self._folder, found)
                    self._in_thread(lambda pod=pod: pod.run(lambda it: self.before_stop(it)))
                if "deletionTimestamp" in found["metadata"]:
                    self.pods[uid].deleted.set()
            self._publish_names()

    def _publish_names(self) -> None:
        """With no kube-proxy, a Service's name stands for its ready pods' addresses."""
        records = []
        path = f"/apis/discovery.k8s.io/v1/namespaces/{self.namespace}/endpointslices"
        for listed in self._api.items(path):
            service = listed["metadata"]["labels"]["kubernetes.io/service-name"]
            name = f"{service}.{self.namespace}.svc"
            for endpoint in listed["endpoints"] or []:
                if endpoint["conditions"]["ready"]:
                    own = [f"{endpoint['hostname']}.{name}"] if "hostname" in endpoint else []
                    records += [(endpoint["addresses"][0], it) for it in [name, *own]]
        self._network.name(records)
