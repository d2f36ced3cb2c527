"""Kubernetes' real API server, controller manager and scheduler."""

import http.client
import json
import os
import secrets
import ssl
import subprocess
from pathlib import Path
from typing import Any

from cluster import free_address
from driver import PATIENCE, Process
from network import GATEWAY, is_listening

Object = dict[str, Any]


class Refused(Exception):
    def __init__(self, code: int, message: str) -> None:
        super().__init__(f"{code}: {message}")
        self.code = code


class ControlPlane:
    def __init__(self, folder: Path, etcd: str) -> None:
        self.kubeconfig = folder / "kubeconfig"
        self._folder, self._etcd = folder, etcd
        self._address = free_address()
        self._token = secrets.token_hex()
        self._processes: list[Process] = []

    def start(self) -> None:
        (self._folder / "tokens.csv").write_text(f"{self._token},admin,admin,system:masters\n")
        # The API server cannot take a public key out of an elliptic one in PKCS #8.
        key = ["-genkey", "-name", "prime256v1", "-noout", "-out", "accounts.key"]
        subprocess.run(["openssl", "ecparam", *key], cwd=self._folder, check=True)
        host, port = self._address.split(":")
        server = self._spawn(
            "kube-apiserver",
            f"--etcd-servers={self._etcd}",
            f"--bind-address={host}",
            f"--secure-port={port}",
            f"--advertise-address={GATEWAY}",
            "--endpoint-reconciler-type=none",
            "--cert-dir=.",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-account-key-file=accounts.key",
            "--service-account-signing-key-file=accounts.key",
            "--service-cluster-ip-range=198.51.100.0/24",
            # So that it is the pod security level that refuses a privileged pod.
            "--allow-privileged",
            # Nothing here would lift the taint of a new node.
            "--disable-admission-plugins=TaintNodesByCondition",
            # On by default from 1.35.
            "--feature-gates=PodTopologyLabelsAdmission=true",
        )
        server.until(lambda: is_listening(host, int(port)), "its port")
        authority = self._folder / "apiserver.crt"
        self._tls = ssl.create_default_context(cafile=authority)
        server.until(self._is_ready, "its readiness")

        cluster = {"server": f"https://{self._address}", "certificate-authority": str(authority)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": self._token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        self.kubeconfig.write_text(json.dumps(config))
        self.kubeconfig.chmod(0o600)
        flags = [f"--kubeconfig={self.kubeconfig}", "--leader-elect=false", "--secure-port=0"]
        controllers = "statefulset,job,disruption,endpointslice,serviceaccount"
        self._spawn("kube-controller-manager", *flags, f"--controllers={controllers}")
        self._spawn("kube-scheduler", *flags)

    def call(self, method: str, path: str, body: Object | None = None) -> Object:
        code, answer = self._request(method, path, body)
        if code >= 300:
            raise Refused(code, answer.decode())
        return json.loads(answer)

    def items(self, path: str) -> list[Object]:
        return self.call("GET", path)["items"]

    def close(self) -> None:
        for process in reversed(self._processes):
            process.kill()

    def _is_ready(self) -> bool:
        try:
            return self._request("GET", "/readyz")[0] == 200
        except OSError:
            return False

    def _request(self, method: str, path: str, body: Object | None = None) -> tuple[int, bytes]:
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": kind}
        connection = http.client.HTTPSConnection(self._address, timeout=PATIENCE, context=self._tls)
        try:
            connection.request(method, path, json.dumps(body) if body else None, headers)
            response = connection.getresponse()
            return response.status, response.read()
        finally:
            connection.close()

    def _spawn(self, *command: str) -> Process:
        self._processes.append(
            Process(command, self._folder, os.environ, self._folder / command[0])
        )
        return self._processes[-1]
