"""Metrics, alert rules and the dashboard, judged by Prometheus's own programs."""

import json
import re
import subprocess
from types import SimpleNamespace
from urllib.parse import urlencode

import pytest
import yaml

from cluster import free_address
from driver import CHECKOUT, Process
from pipelines import event, kafka_reader, pipeline, timed, totals
from web import Web

RULES = CHECKOUT / "deploy/prometheus/alerts.yaml"
DASHBOARD = CHECKOUT / "deploy/grafana/tailrace.json"
READ = 'tailrace_pipeline_records_read_total{pipeline="test"}'
NAME_LABELS = {"pipeline", "computation", "stream", "sink", "worker"}
FIXED_LABELS = {"version", "state", "reason_code", "waits_for"}


def promtool(*arguments, text=None):
    done = subprocess.run(["promtool", *arguments], input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def names_in(text):
    return set(re.findall(r"\b(?:tailrace|process)_\w+\b(?!::)", text))


@pytest.fixture
def prometheus(tmp_path):
    """Starts one that scrapes the given servers, and returns a function that queries it."""
    started = []

    def start(servers, token):
        scrape = {
            "job_name": "tailrace",
            "scrape_interval": "1s",
            "authorization": {"credentials": token},
            "static_configs": [{"targets": [server.address for server in servers]}],
        }
        config = {"scrape_configs": [scrape], "rule_files": [str(RULES)]}
        (tmp_path / "prometheus.yml").write_text(yaml.safe_dump(config))
        address = free_address()
        flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=series"]
        command = ["prometheus", *flags, f"--web.listen-address={address}"]
        started.append(process := Process(command, tmp_path, None, tmp_path / "prometheus"))
        process.until(lambda: "ready to receive web requests" in process.stderr, "its start")
        web = Web(SimpleNamespace(address=address))
        return lambda query: web.get(f"query?{urlencode({'query': query})}")["data"]["result"]

    yield start
    for process in started:
        process.kill()


def start_counting(cluster, kafka, tmp_path, name="test"):
    topic = kafka.topic("events")
    read = kafka_reader(topic, **timed("0s"), on_error={"to": "bad"})
    computations = {"read": read, "total": totals({"size": "10s"})}
    document = pipeline(computations, ["totals", "bad"], name=name, kafka=kafka)
    for sink in document["spec"]["sinks"].values():
        sink["path"] = str(tmp_path / name / sink["path"])
    cluster.apply(document)
    return topic


def test_the_alert_rules_pass_their_tests():
    tests = RULES.with_name("alerts.test.yaml")
    promtool("check", "rules", RULES)
    promtool("test", "rules", tests)
    for rule in yaml.safe_load(RULES.read_text())["groups"][0]["rules"]:
        assert f"alertname: {rule['alert']}" in tests.read_text()
        assert rule["alert"] in (CHECKOUT / "docs/monitoring.md").read_text()


def test_every_query_of_the_dashboard_finds_data(cluster, kafka, prometheus, tmp_path):
    for role in ("admin", "read", "worker"):
        (tmp_path / role).write_text(role)
        cluster.server_flags += [f"--{role}-token-file", role]
    cluster.client_flags += ["--token-file", "admin"]
    cluster.start(controllers=2, workers=1)
    servers = [*cluster.controllers, *cluster.workers.values()]
    query = prometheus(servers, "read")
    topic = start_counting(cluster, kafka, tmp_path)
    topic.write([*(event(n % 2, n) for n in range(25)), b"bad"])
    start_counting(cluster, kafka, tmp_path, "idle")
    cluster.call("pause", "idle")

    # Two keys in each of two closed windows, and the bad record.
    expected = {
        READ: 26,
        'tailrace_pipeline_records_bad_total{pipeline="test"}': 1,
        'tailrace_pipeline_rows_written_total{pipeline="test"}': 5,
        'tailrace_pipeline_lag_records{pipeline="test"}': 0,
        'tailrace_stream_rows_total{pipeline="test",stream="events"}': 25,
        'tailrace_sink_rows_total{pipeline="test",sink="to_totals"}': 4,
        'tailrace_pipeline_reason{pipeline="idle",reason_code="paused_by_user"}': 1,
        "tailrace_cluster_workers": 1,
    }
    for controller in cluster.controllers:
        web = Web(controller, "read")
        cluster.until(lambda web=web: web.metrics().items() >= expected.items(), "the counts")
        assert web.metrics()["tailrace_controller_is_leader"] == (controller is cluster.leader())

    panels = json.loads(DASHBOARD.read_text())["panels"]
    for target in (target for panel in panels for target in panel.get("targets", [])):
        text = re.sub(r"\$\w+", ".*", target["expr"].replace("$__rate_interval", "1m"))
        cluster.until(lambda text=text: query(text), f"data for {text}", timeout=60)

    pages = [Web(server, "read").send("GET", "/metrics").text for server in servers]
    for page in pages:
        promtool("check", "metrics", text=page)
        assert set(re.findall(r'(\w+)="', page)) <= NAME_LABELS | FIXED_LABELS
    served = set(re.findall(r"# TYPE (\w+)", "".join(pages)))
    assert names_in(DASHBOARD.read_text()) | names_in(RULES.read_text()) <= served
    assert names_in((CHECKOUT / "docs/monitoring.md").read_text()) == served


def test_a_new_leader_counts_from_zero_and_no_leader_is_reported(
    cluster, own_service, kafka, tmp_path
):
    etcd = own_service("etcd")
    cluster.etcd = etcd.url
    cluster.start(controllers=2, workers=1)
    topic = start_counting(cluster, kafka, tmp_path)
    topic.write([event(1, n) for n in range(100)])
    leader = cluster.leader()
    web = Web(next(c for c in cluster.controllers if c is not leader))
    cluster.until(lambda: web.metrics().get(READ) == 100, "the first records")

    leader.stop()
    cluster.until_status("test", lambda s: s["counts"]["read"] == 100, "the jobs' own counts")
    assert web.metrics()[READ] == 0
    topic.write([event(1, 100)])
    cluster.until(lambda: web.metrics()[READ] == 1, "the next record")

    etcd.stop()
    cluster.until(lambda: web.metrics()["tailrace_controller_has_leader"] == 0, "the loss")
    assert READ not in web.metrics()
    assert web.send("GET", "pipelines").refusal == (503, "unavailable")
    assert Web(cluster.workers["w1"]).metrics()['tailrace_worker_jobs{state="running"}'] >= 2
