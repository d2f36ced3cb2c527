"""The chart's release `tailrace`, in a namespace that enforces the restricted level."""

import base64
import contextlib
import http.client
import json
import os
import socket
import ssl
import uuid
from pathlib import Path
from typing import Any

import yaml

from chart import CHART, tool
from control_plane import ControlPlane, Object
from driver import PATIENCE, Process
from kubelet import Kubelet
from network import GATEWAY, Network


class Release:
    def __init__(self, api: ControlPlane, network: Network, folder: Path, store: str) -> None:
        self.api, self.folder = api, folder
        self.namespace = f"test-{uuid.uuid4().hex[:8]}"
        self.path = f"/api/v1/namespaces/{self.namespace}"
        labels = {
            f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")
        }
        metadata = {"name": self.namespace, "labels": labels}
        api.call("POST", "/api/v1/namespaces", {"metadata": metadata})
        schema = self.namespace.replace("-", "_")
        self.add_secret("tailrace-store", {"url": f"{store}?sslmode=disable&schema={schema}"})
        self.values: Object = {
            "etcd": {"endpoints": [f"http://{GATEWAY}:2379"]},
            "store": {"secret": "tailrace-store"},
        }
        self.kubelet = Kubelet(api, network, folder, self.namespace)
        self._calls = 0

    def add_secret(self, name: str, texts: dict[str, str]) -> None:
        secret = {"metadata": {"name": name}, "stringData": texts}
        self.api.call("POST", f"{self.path}/secrets", secret)

    def secret(self, name: str) -> dict[str, bytes]:
        data = self.api.call("GET", f"{self.path}/secrets/{name}")["data"]
        return {key: base64.b64decode(value) for key, value in data.items()}

    def helm(self, *arguments: str, status: int = 0) -> Process:
        self._calls += 1
        command = [tool("helm"), *arguments, "--namespace", self.namespace]
        env = os.environ | {"KUBECONFIG": str(self.api.kubeconfig), "HOME": str(self.folder)}
        helm = Process(command, self.folder, env, self.folder / f"helm-{self._calls}")
        try:
            self.kubelet.until(lambda: not helm.running, f"the end of {command}", 2 * PATIENCE)
            return helm.wait(status)
        except AssertionError as failure:
            failure.add_note(self.kubelet.logs())
            raise
        finally:
            helm.kill()

    def deploy(self, verb: str, preset: str, *flags: str, status: int = 0) -> Process:
        """`helm install` or `helm upgrade`, with `values` over the chart's values-PRESET.yaml."""
        (self.folder / "values.json").write_text(json.dumps(self.values))
        files = ["-f", str(CHART / f"values-{preset}.yaml"), "-f", "values.json"]
        return self.helm(verb, "tailrace", str(CHART), *files, *flags, status=status)

    def tailrace(self, *arguments: str) -> Any:
        """A client command's JSON, as under `kubectl exec` in a controller."""
        pod = self.kubelet.pod("controller-0")
        return json.loads(pod.execute("tailrace", *arguments, "--json").wait().stdout)

    def scrape(self, pod: str) -> str:
        """A pod's metrics, read as the chart's PodMonitor says."""
        only = ["--set=podMonitor.enabled=true", "--show-only=templates/pod-monitor.yaml"]
        monitor = yaml.safe_load(self.deploy("template", "production", *only).stdout)
        (endpoint,) = monitor["spec"]["podMetricsEndpoints"]
        settings = endpoint["tlsConfig"]

        def file(selector: Object) -> Path:
            path = self.folder / f"scrape-{selector['key']}"
            path.write_bytes(self.secret(selector["name"])[selector["key"]])
            return path

        found = self.api.call("GET", f"{self.path}/pods/{pod}")
        assert (
            monitor["spec"]["selector"]["matchLabels"].items()
            <= found["metadata"]["labels"].items()
        )
        ports = {it["name"]: it["containerPort"] for it in found["spec"]["containers"][0]["ports"]}
        tls = ssl.create_default_context(cafile=file(settings["ca"]["secret"]))
        tls.load_cert_chain(file(settings["cert"]["secret"]), file(settings["keySecret"]))
        address = found["status"]["podIP"], ports[endpoint["port"]]
        token = file(endpoint["authorization"]["credentials"]).read_text()
        with contextlib.closing(http.client.HTTPConnection(*address)) as connection:
            plain = socket.create_connection(address, PATIENCE)
            connection.sock = tls.wrap_socket(plain, server_hostname=settings["serverName"])
            connection.request("GET", endpoint["path"], None, {"Authorization": f"Bearer {token}"})
            return connection.getresponse().read().decode()

    def evict(self, pod: str) -> None:
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}}
        self.api.call("POST", f"{self.path}/pods/{pod}/eviction", eviction)
