"""One pod, run as a kubelet would: its variables, volumes, probes, restarts and grace period."""

import base64
import itertools
import os
import re
import signal
import threading
import time
from collections.abc import Callable
from pathlib import Path

from containers import ENTRYPOINT, Confinement, Container
from control_plane import ControlPlane, Object
from network import Network
from probes import probe

UNITS = {"Mi": 1 << 20, "Gi": 1 << 30}


def expand(text: str, env: dict[str, str]) -> str:
    """As Kubernetes treats `$(NAME)` and `$$`."""
    return re.sub(r"\$\$|\$\((\w+)\)", lambda m: env.get(m[1], m[0]) if m[1] else "$", text)


class Probe:
    def __init__(self, container: Object, kind: str, address: str) -> None:
        self._spec = container[kind]
        ports = {port["name"]: port["containerPort"] for port in container["ports"]}
        self._address = f"{address}:{ports[self._spec['httpGet']['port']]}"
        self._due = 0.0
        self._failures = 0
        self.has_passed = False

    @property
    def has_failed(self) -> bool:
        return self._failures >= self._spec["failureThreshold"]

    def run_if_due(self) -> None:
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + self._spec["periodSeconds"]
            path, timeout = self._spec["httpGet"]["path"], self._spec["timeoutSeconds"]
            passed = probe(self._address, path, timeout) == 200
            self.has_passed |= passed
            self._failures = 0 if passed else self._failures + 1


class Pod:
    """It has one container, and any sidecars."""

    def __init__(self, api: ControlPlane, network: Network, folder: Path, pod: Object) -> None:
        self._metadata, self._spec = pod["metadata"], pod["spec"]
        self.name: str = self._metadata["name"]
        self.namespace: str = self._metadata["namespace"]
        self.host = network.add_host()
        self.deleted = threading.Event()
        self.restarts = 0
        self.is_ready = False
        # The last life of each, the sidecars first.
        self.containers: dict[str, Container] = {}
        self._api, self._network, self._shared = api, network, folder
        self._folder = folder / f"{self.name}-{self._metadata['uid'][:8]}"
        self._folder.mkdir()
        self._path = f"/api/v1/namespaces/{self.namespace}"
        self._logs = (self._folder / f"{number:03}" for number in itertools.count())
        (self._main,) = self._spec["containers"]
        self._volumes = {volume["name"]: self._volume(volume) for volume in self._spec["volumes"]}

    @property
    def main(self) -> Container:
        return self.containers[self._main["name"]]

    def execute(self, *command: str) -> Container:
        """As `kubectl exec`."""
        return Container(self.main.confinement, list(command), next(self._logs))

    def run(self, before_stop: Callable[["Pod"], None]) -> None:
        """Returns once it has been deleted."""
        for sidecar in self._spec.get("initContainers", []):
            assert sidecar["restartPolicy"] == "Always"
            self._start(sidecar)
        while True:
            self._start(self._main)
            self._report("Running")
            self._watch()
            if self.deleted.is_set() or self._spec["restartPolicy"] == "Never":
                break
            self.restarts += 1
        if self.main.running:
            before_stop(self)
        self._stop()
        self._report("Succeeded" if self.main.status == 0 else "Failed")
        self.deleted.wait()
        final = {"gracePeriodSeconds": 0, "preconditions": {"uid": self._metadata["uid"]}}
        self._api.call("DELETE", f"{self._path}/pods/{self.name}", final)

    def _watch(self) -> None:
        """Until its container ends, or is to."""
        kinds = ["startupProbe", "livenessProbe", "readinessProbe"]
        probes = [
            Probe(self._main, kind, self.host.address) for kind in kinds if kind in self._main
        ]
        while self.main.running and not self.deleted.wait(0.1):
            if not probes:
                continue
            startup, liveness, readiness = probes
            for due in [liveness, readiness] if startup.has_passed else [startup]:
                due.run_if_due()
            if startup.has_failed or liveness.has_failed:
                self.main.kill()
            if self.is_ready != (readiness.has_passed and not readiness.has_failed):
                self._report("Running", ready=not self.is_ready)

    def _stop(self) -> None:
        deadline = time.monotonic() + self._spec["terminationGracePeriodSeconds"]
        for container in reversed(self.containers.values()):
            container.signal(signal.SIGTERM)
            while container.running and time.monotonic() < deadline:
                time.sleep(0.05)
            container.kill()

    def _report(self, phase: str, ready: bool = False) -> None:
        self.is_ready = ready
        now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        ended = {"terminated": {"exitCode": self.main.status}}
        container = {
            "name": self._main["name"],
            "image": self._main["image"],
            "ready": ready,
            "restartCount": self.restarts,
            "state": {"running": {}} if phase == "Running" else ended,
        }
        status = {
            "phase": phase,
            "podIP": self.host.address,
            "podIPs": [{"ip": self.host.address}],
            "conditions": [{"type": "Ready", "status": str(ready), "lastTransitionTime": now}],
            "containerStatuses": [container],
        }
        self._api.call("PATCH", f"{self._path}/pods/{self.name}/status", {"status": status})

    def _start(self, container: Object) -> None:
        env: dict[str, str] = {}
        for variable in container["env"]:
            source = variable.get("valueFrom")
            value = self._look_up(source, container) if source else expand(variable["value"], env)
            env[variable["name"]] = value
        security = self._spec["securityContext"] | container["securityContext"]
        confinement = Confinement(
            self.host,
            self._network.hosts_file,
            is_example="example" in container["image"],
            env=env,
            user=f"{security['runAsUser']}:{security['runAsGroup']}",
            groups=[security["fsGroup"]],
            directory=container.get("workingDir", Confinement.directory),
            mounts={
                mount["mountPath"]: (self._volumes[mount["name"]], mount.get("readOnly", False))
                for mount in container["volumeMounts"]
            },
        )
        words = [*container.get("command", ENTRYPOINT), *container.get("args", [])]
        command = [expand(word, env) for word in words]
        self.containers[container["name"]] = Container(confinement, command, next(self._logs))

    def _look_up(self, source: Object, container: Object) -> str:
        match source:
            case {"secretKeyRef": {"name": name, "key": key}}:
                return self._secret(name)[key].decode()
            case {"resourceFieldRef": {"resource": "limits.memory", "divisor": "1"}}:
                limit = container["resources"]["limits"]["memory"]
                return str(int(limit[:-2]) * UNITS[limit[-2:]])
            case {"fieldRef": {"fieldPath": path}} if path.startswith("metadata.labels["):
                return self._metadata["labels"].get(path.split("'")[1], "")
        fields = {
            "metadata.name": self.name,
            "spec.nodeName": self._spec["nodeName"],
            "status.podIP": self.host.address,
        }
        return fields[source["fieldRef"]["fieldPath"]]

    def _secret(self, name: str) -> dict[str, bytes]:
        data = self._api.call("GET", f"{self._path}/secrets/{name}")["data"]
        return {key: base64.b64decode(value) for key, value in data.items()}

    def _volume(self, volume: Object) -> Path:
        folder = self._folder / volume["name"]
        match volume:
            case {"secret": source}:
                files = self._secret(source["secretName"])
            case {"configMap": source}:
                data = self._api.call("GET", f"{self._path}/configmaps/{source['name']}")["data"]
                files = {key: text.encode() for key, text in data.items()}
            case {"emptyDir": _}:
                source, files = {}, {}
            case _:
                # It stands for storage that every node has.
                return self._shared / volume["csi"]["driver"]
        folder.mkdir()
        folder.chmod(0o755 if source else 0o777)
        for item in source.get("items") or [{"key": key, "path": key} for key in files]:
            file = folder / item["path"]
            file.write_bytes(files[item["key"]])
            file.chmod(source["defaultMode"])
            os.chown(file, 0, self._spec["securityContext"]["fsGroup"])
        return folder
