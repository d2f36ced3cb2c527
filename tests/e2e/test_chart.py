"""What the Helm chart renders. tests/deploy runs it."""

import json
import re
import subprocess
import tomllib
from typing import Any

import pytest
import yaml

from chart import CHART, DEPLOY, EXAMPLE, compose_services, tool
from driver import Tailrace

Object = dict[str, Any]
NEEDED = "etcd.endpoints={https://etcd:2379},store.secret=store"
EVERYTHING = {
    "etcd": {"tlsSecret": "etcd", "clientCertificate": True, "userSecret": "user"},
    "store": {"tlsSecret": "store-tls"},
    "tls": {"requireClientCertificate": True},
    "worker": {
        "memory": "1GiB",
        "allow": {
            "secretEnv": ["KAFKA_*"],
            "secretFiles": ["/secrets"],
            "paths": ["/in", "/out"],
            "commands": ["python3 /opt/app/*.py"],
            "companionEnv": ["APP_*"],
        },
        "sidecars": {"py": {"image": "py", "port": 7500, "env": [{"name": "A", "value": "b"}]}},
    },
    "pipelines": {"leaders": EXAMPLE.read_text()},
    "podMonitor": {"enabled": True, "labels": {"release": "prometheus"}},
    "networkPolicy": {"monitoring": [{"namespaceSelector": {}}], "egress": [{"ports": []}]},
}


def helm(verb: str, values: Object, preset: str = "production") -> subprocess.CompletedProcess[str]:
    files = ["-f", CHART / f"values-{preset}.yaml", "-f", "-", "--set", NEEDED]
    command = [tool("helm"), *verb.split(), CHART, *files]
    return subprocess.run(command, input=json.dumps(values), capture_output=True, text=True)


def render(values: Object) -> dict[tuple[str, str], Object]:
    """By kind and name."""
    rendered = helm("template tailrace", values)
    assert rendered.returncode == 0, rendered.stderr
    objects = filter(None, yaml.safe_load_all(rendered.stdout))
    return {(it["kind"], it["metadata"]["name"]): it for it in objects}


def pods(values: Object) -> dict[str, Object]:
    """The templates' specs, by component."""
    specs = ((name, it.get("spec", {})) for (_, name), it in render(values).items())
    return {n.removeprefix("tailrace-"): s["template"]["spec"] for n, s in specs if "template" in s}


def env(container: Object) -> dict[str, str | None]:
    return {variable["name"]: variable.get("value") for variable in container["env"]}


@pytest.mark.parametrize("preset", ["testing", "production"])
def test_helm_lint_passes(preset: str) -> None:
    linted = helm("lint --strict", EVERYTHING, preset)
    assert linted.returncode == 0, linted.stdout


def test_the_binary_knows_every_variable_that_it_is_given(tailrace: Tailrace) -> None:
    def known(*commands: str) -> set[str]:
        usage = "".join(tailrace.call(command, "--help").stdout for command in commands)
        return set(re.findall(r"TAILRACE_\w+", usage)) | {"POD_IP", "PGPASSWORD"}

    # A controller's container also serves the client.
    takes = {
        "controller": known("controller", "list"),
        "worker": known("worker"),
        "apply": known("apply"),
    }
    for command, pod in pods(EVERYTHING).items():
        assert set(env(pod["containers"][0])) <= takes[command], command
    for name, service in compose_services().items():
        if name not in ("etcd", "postgres"):
            assert set(service.get("environment", {})) <= takes[service["command"][0]], name


def test_a_pod_mounts_the_files_that_it_names_and_no_other_secret() -> None:
    for component, pod in pods(EVERYTHING).items():
        (container,) = pod["containers"]
        secrets = {v["name"]: v["secret"].get("items", []) for v in pod["volumes"] if "secret" in v}
        mounted = {
            f"{mount['mountPath']}/{item['path']}"
            for mount in container["volumeMounts"]
            for item in secrets.get(mount["name"], [])
        }
        named = {v for name, v in env(container).items() if re.search("(?<!SECRET)_FILE$", name)}
        assert mounted == named, component
        assert ("/etc/tailrace/tokens/admin" in mounted) == (component != "worker")
        for sidecar in pod.get("initContainers", []):
            assert not {mount["name"] for mount in sidecar["volumeMounts"]} & set(secrets)


def test_a_worker_and_its_sidecar_outlast_the_hand_over() -> None:
    pod = pods({"worker": EVERYTHING["worker"] | {"leaveTimeoutSeconds": 300}})["worker"]
    assert env(pod["containers"][0])["TAILRACE_LEAVE_TIMEOUT"] == "300s"
    assert pod["terminationGracePeriodSeconds"] == 315
    (sidecar,) = pod["initContainers"]
    assert sidecar["restartPolicy"] == "Always"
    assert env(sidecar) == {"TAILRACE_COMPANION_ADDRESS": "127.0.0.1:7500", "A": "b"}


def test_only_the_release_and_the_named_peers_may_call() -> None:
    client, monitor = {"podSelector": {"matchLabels": {"a": "b"}}}, {"namespaceSelector": {}}
    objects = render({"networkPolicy": {"clients": [client], "monitoring": [monitor]}})
    release = {"app.kubernetes.io/name": "tailrace", "app.kubernetes.io/instance": "tailrace"}
    workers = release | {"app.kubernetes.io/component": "worker"}
    closed = {"podSelector": {"matchLabels": release}, "policyTypes": ["Ingress"]}
    assert objects["NetworkPolicy", "tailrace"]["spec"] == closed
    for component, port, own, peers in [
        ("controller", 7400, release, [client, monitor]),
        ("worker", 7401, workers, [monitor]),
    ]:
        (rule,) = objects["NetworkPolicy", f"tailrace-{component}"]["spec"]["ingress"]
        assert rule["from"] == [{"podSelector": {"matchLabels": own}}, *peers]
        assert rule["ports"] == [{"port": port, "protocol": "TCP"}]


def test_specs_and_variables_stay_text() -> None:
    text = '  b: "{{ .Values }}"\r\na: é\t<&> ${X}\n---\n\n'
    variables = {"N": 1_000_000, "Q": "$(POD_IP) 'x'\n"}
    values = {"pipelines": {"1": [text, "y"]}, "apply": {"variables": variables}}
    files = render(values)["ConfigMap", "tailrace-apply"]["data"]
    assert (files["1.0.yaml"], files["1.1.yaml"]) == (text, "y")
    (container,) = pods(values)["apply"]["containers"]
    assert (env(container)["N"], env(container)["Q"]) == ("1000000", "$$(POD_IP) 'x'\n")
    assert container["args"] == ["true", "1"]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"tokens": {"secret": ""}}, "set tokens.secret"),
        ({"tls": {"secret": ""}}, "set tls.secret"),
        ({"etcd": {"clientCertificate": True}}, "needs etcd.tlsSecret"),
        ({"worker": {"replica": 3}}, "replica"),
        ({"worker": {"resources": {"limits": {"memory": None}}}}, "memory"),
        ({"worker": {"memory": "1Gi"}}, "/worker/memory"),
        ({"worker": {"sidecars": {"py": {"image": "py", "port": 7401}}}}, "sidecars.py.port"),
        ({"pipelines": {"totals": {"version": 1}}}, "/pipelines/totals"),
        ({"pipelines": {"a b": "text"}}, "a b"),
    ],
)
def test_wrong_values_are_refused_by_name(values: Object, message: str) -> None:
    refused = helm("template tailrace", values)
    assert refused.returncode != 0
    assert message in refused.stderr


def test_the_versions_agree() -> None:
    package = tomllib.loads((DEPLOY.parent / "Cargo.toml").read_text())["workspace"]["package"]
    version = package["version"]
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == version
    assert f"FROM rust:{package['rust-version']}-" in (DEPLOY / "Dockerfile").read_text()
    assert f"ARG TAILRACE=tailrace:{version}\n" in (DEPLOY / "example/Dockerfile").read_text()
    assert compose_services()["controller"]["image"] == f"tailrace:{version}"
