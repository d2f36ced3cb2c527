"""Installs and upgrades, with Kubernetes' own controllers making and rolling the pods."""

import json
import random
import secrets
import subprocess
from pathlib import Path

import pytest
import yaml

from chart import EXAMPLE
from control_plane import Object, Refused
from folders import Folder
from kubelet import ZONES
from pipelines import write_lines
from pods import Pod
from release import Release

WORKERS = [f"tailrace-worker-{number}" for number in range(3)]
# Over the example's pipeline.
FROM_FILE_TO_SIDECAR = """
spec:
  resources:
    py: {command: null, address: "127.0.0.1:7500"}
  computations:
    read:
      source:
        type: file
        rate: null
        auctions: null
        path: /data/bids.jsonl
        schema: {auction: int64, bidder: int64, price: int64}
  sinks:
    out: {type: file, path: /data/leaders, format: json}
dynamic_spec:
  throttlers:
    intake: {rate: "${RATE}/s"}
  computations:
    read: {throttler: intake}
    lead: {partitions: 3}
"""


def add_credentials(release: Release) -> None:
    """The Secrets that values-production.yaml names. The certificate has no address in it."""
    roles = ("admin", "read", "worker")
    release.add_secret("tailrace-tokens", {role: secrets.token_hex() for role in roles})
    new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    for flags in [
        "-subj /CN=ca -keyout ca.key -out ca.crt",
        "-subj /CN=tailrace -keyout tls.key -out tls.crt -CA ca.crt -CAkey ca.key"
        " -addext basicConstraints=CA:FALSE"
        f" -addext subjectAltName=DNS:tailrace.{release.namespace}.svc",
    ]:
        subprocess.run(
            f"{new} {flags}".split(), cwd=release.folder, check=True, capture_output=True
        )
    files = ("ca.crt", "tls.crt", "tls.key")
    release.add_secret(
        "tailrace-tls", {name: (release.folder / name).read_text() for name in files}
    )


def write_bids(folder: Path) -> list[Object]:
    """Returns those that take the lead."""
    folder.mkdir()
    folder.chmod(0o777)
    chance = random.Random(7)
    bids = [
        {"auction": chance.randrange(20), "bidder": n, "price": n + chance.randrange(1, 100)}
        for n in range(30_000)
    ]
    write_lines(folder / "bids.jsonl", bids)
    highest: dict[int, int] = {}
    leaders = []
    for bid in bids:
        if bid["price"] > highest.get(bid["auction"], 0):
            highest[bid["auction"]] = bid["price"]
            leaders.append(bid)
    return leaders


def test_production_rolls_under_a_running_pipeline_and_loses_nothing(release: Release) -> None:
    kubelet, values = release.kubelet, release.values
    add_credentials(release)
    expected = write_bids(release.folder / "shared.test")
    written = Folder(release.folder / "shared.test/leaders")
    sidecar = {"image": "example", "port": 7500, "securityContext": {"runAsUser": 10002}}
    values["tls"] = {"requireClientCertificate": True}
    values["worker"] = {
        "sidecars": {"py": sidecar | {"command": ["tini", "--", "python3", "/opt/app/leaders.py"]}},
        "allow": {"paths": ["/data"]},
        "volumes": [{"name": "data", "csi": {"driver": "shared.test"}}],
        "volumeMounts": [{"name": "data", "mountPath": "/data"}],
    }
    values["pipelines"] = {"leaders": [EXAMPLE.read_text(), FROM_FILE_TO_SIDECAR]}
    values["apply"] = {"variables": {"RATE": 40}}

    assert "PodSecurity" not in release.deploy("install", "production", "--wait").stderr
    assert "leaders is created" in kubelet.pod("apply").main.stdout
    nodes = {
        p["metadata"]["name"]: p["spec"]["nodeName"]
        for p in release.api.items(f"{release.path}/pods")
    }
    assert {nodes[name] for name in WORKERS} == set(ZONES)
    workers = release.tailrace("workers")
    assert {w["id"]: w["zone"] for w in workers} == {name: ZONES[nodes[name]] for name in WORKERS}
    assert {w["memory"]["budget"] for w in workers} == {(8192 - 128) * 3 // 4 << 20}
    kubelet.until(written.count, "results")
    assert "tailrace_cluster_workers 3" in release.scrape("tailrace-controller-1")
    assert "tailrace_worker_jobs{" in release.scrape(WORKERS[0])

    # Each worker is stopped only when all the others are ready, and every standby is warm.
    def is_covered() -> bool:
        warm = [standby["warm"] for standby in release.tailrace("status", "leaders")["standbys"]]
        return len(warm) >= 3 and all(warm)

    def check_stop(pod: Pod) -> None:
        stops.append((pod.name, all(kubelet.pod(name).is_ready for name in WORKERS), is_covered()))

    stops: list[tuple[str, bool, bool]] = []
    # Or a move's copy could be taken for a cold standby.
    release.tailrace("config", "set", "moves_per_scan", "0")
    kubelet.until(is_covered, "warm standbys")
    kubelet.before_stop = check_stop
    values["worker"]["podAnnotations"] = {"release": "2"}
    release.deploy("upgrade", "production", "--wait")
    assert stops == [(name, True, True) for name in reversed(WORKERS)]
    assert {move["state"] for move in release.tailrace("balance")["history"]} == {"done"}
    assert "leaders is unchanged" in kubelet.pod("apply").main.stdout
    kubelet.before_stop = lambda _: None

    # A drain of the nodes takes one worker at a time.
    release.evict(WORKERS[0])
    with pytest.raises(Refused, match="disruption budget"):
        release.evict(WORKERS[1])
    evicted = kubelet.pod(WORKERS[0])
    kubelet.until(lambda: (it := kubelet.pod(WORKERS[0])) != evicted and it.is_ready, "its heir")

    # Controllers and workers roll at the same time, and then the rest of the input is let in.
    assert written.count() < len(expected)
    values["logFormat"] = "text"
    values["apply"]["variables"]["RATE"] = 1_000_000
    release.deploy("upgrade", "production", "--wait")
    kubelet.until(lambda: release.tailrace("status", "leaders")["state"] == "completed", "the end")
    assert sorted(written.rows(), key=lambda bid: bid["bidder"]) == expected

    ended = [pod for pod in kubelet.pods.values() if not pod.main.running]
    assert len(ended) == 3 + 1 + 6 + 3, "rolled, evicted, rolled again, and the Jobs"
    assert {pod.main.status for pod in ended} == {0}, kubelet.logs()
    assert not any(pod.restarts for pod in kubelet.pods.values())
    assert not any("as after a crash" in pod.main.stderr for pod in ended)


def test_testing_values_keep_their_secrets_and_follow_the_specs(release: Release) -> None:
    kubelet, values = release.kubelet, release.values
    values["worker"] = {
        "image": {"repository": "example"},
        "allow": {"commands": ["python3 /opt/app/*.py"]},
        "failureDomain": "node",
    }
    spec = yaml.safe_load(EXAMPLE.read_text())

    def upgrade(status: int = 0) -> tuple[str, int]:
        values["pipelines"] = {"leaders": yaml.safe_dump(spec, sort_keys=False)}
        release.deploy("upgrade", "testing", status=status)
        return state()

    def state() -> tuple[str, int]:
        found = release.tailrace("status", "leaders")
        return found["state"], found["version"]

    def generated() -> list[dict[str, bytes]]:
        return [release.secret(f"tailrace-generated-{name}") for name in ("tokens", "tls")]

    # With no --wait, the Job starts together with the servers.
    release.deploy("install", "testing", "--set-file", f"pipelines.leaders={EXAMPLE}")
    first = generated()
    workers = [kubelet.pod(name) for name in WORKERS[:2]]
    printed = kubelet.until(lambda: "".join(pod.main.stdout for pod in workers), "results")
    assert list(json.loads(printed.splitlines()[0])) == ["auction", "bidder", "price"]
    kubelet.until(lambda: all(pod.is_ready for pod in workers), "ready workers")
    assert {worker["zone"] for worker in release.tailrace("workers")} < set(ZONES)

    spec["spec"]["computations"]["read"]["where"] = "price > 0"
    assert upgrade() == ("working", 2)
    release.tailrace("pause", "leaders")
    spec["dynamic_spec"]["computations"]["lead"]["standbys"] = 0
    assert upgrade() == ("paused", 3)

    spec["spec"]["computations"]["lead"]["group_by"] = ["auktion"]
    jobs = len(kubelet.pods)
    assert upgrade(status=1) == ("paused", 3)
    assert len(kubelet.pods) == jobs + 1, "a wrong spec is tried once"
    assert "auktion" in kubelet.pod("apply").main.stderr

    release.helm("rollback", "tailrace", "2")
    assert state() == ("paused", 4)
    assert generated() == first


def test_the_namespace_refuses_pods_that_are_not_restricted(release: Release) -> None:
    release.values["securityContext"] = {"allowPrivilegeEscalation": True}
    release.deploy("install", "testing")

    def refusals() -> set[str]:
        events = release.api.items(f"{release.path}/events")
        refused = (e for e in events if 'violates PodSecurity "restricted' in e["message"])
        return {event["involvedObject"]["name"] for event in refused}

    release.kubelet.until(lambda: len(refusals()) == 2, "both StatefulSets' refusals")
    assert release.api.items(f"{release.path}/pods") == []
