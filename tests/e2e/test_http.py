"""The API as JSON over HTTP. The commands' own output is what it must match."""

import json
import re
import subprocess
from decimal import Decimal

import pytest
import yaml

from driver import CHECKOUT, LISTEN
from pipelines import columns, event, file_reader, kafka_reader, pipeline, totals, write_lines
from web import Web, routes


def counting(kafka, tmp_path):
    topic = kafka.topic("events", 2)
    computations = {"read": kafka_reader(topic), "total": totals()}
    document = pipeline(computations, ["totals"], kafka=kafka, tuning={"total": {"partitions": 2}})
    document["spec"]["sinks"]["to_totals"]["path"] = str(tmp_path / "totals")
    return topic, document


def test_curl_runs_a_pipeline_through_a_follower(cluster, kafka, out, tmp_path):
    cluster.start(controllers=2, workers=1)
    follower = next(c for c in cluster.controllers if c is not cluster.leader())
    web, (topic, document) = Web(follower), counting(kafka, tmp_path)
    cluster.until(lambda: web.send("GET", "pipelines").status == 200, "a way to the leader")
    assert web.get("server")["leader"] is False

    def until(condition):
        cluster.until(lambda: condition(web.get("pipelines/test")), "the wanted status")

    def act(action, state):
        assert web.json("POST", f"pipelines/test/{action}")["name"] == "test"
        until(lambda status: status["state"] == state)

    spec = cluster.tailrace.spec(document)
    dry_run = web.json("POST", "pipelines?dry_run", spec.read_bytes())
    assert dry_run == cluster.json("apply", "-f", spec, "--dry-run")
    assert web.get("pipelines") == []
    curl = ["curl", "-sS", "--noproxy", "*", "--data-binary", f"@{spec}", "-w", "\n%{http_code}"]
    printed = subprocess.check_output([*curl, f"{follower.address}/api/v1/pipelines"], text=True)
    body, code = printed.rsplit("\n", 1)
    assert (code, json.loads(body)["outcome"]) == ("201", "created")

    topic.write([event(n % 3, n, v=n) for n in range(30)])
    until(lambda status: status["counts"]["read"] == 30)
    act("stop", "stopped")
    for path, command in {
        "pipelines": ["list"],
        "pipelines/test": ["status", "test"],
        "pipelines/test/spec": ["spec", "test"],
        "pipelines/test/offsets": ["offsets", "test"],
        "pipelines/test/computations/total/state?key=1": ["state", "get", "test", "total", "1"],
        "config": ["config", "get"],
    }.items():
        assert web.get(path) == cluster.json(*command), path
    assert web.get("workers")[0].keys() == cluster.json("workers")[0].keys()
    assert web.get("balance").keys() == cluster.json("balance").keys()
    written = len(out("totals").rows())
    assert web.get("pipelines/test")["rows"] == {
        "streams": {"events": 30, "totals": written},
        "sinks": {"to_totals": written},
    }

    web.json("POST", f"pipelines/test/offsets?to=0&partition={topic.name}/0")
    act("start", "working")
    state = "pipelines/test/computations/total/state?key=1"
    cluster.until(lambda: columns(web.get(state), "n") == [(15,)], "the second reading")

    document["spec"]["computations"]["total"]["where"] = "v > 0"
    changed = yaml.safe_dump(document, sort_keys=False)
    assert web.send("POST", "pipelines", changed).refusal == (409, "failed_precondition")
    assert web.send("POST", "pipelines?restart&if_version=7", changed).refusal == (409, "aborted")
    assert web.json("POST", "shadows", changed)["shadow"]
    web.json("POST", "pipelines/test/promote")
    assert "v > 0" in web.get("pipelines/test/spec")["yaml"]
    assert web.json("DELETE", "pipelines/test/shadow")["shadow"] is None

    act("pause", "paused")
    assert web.json("PUT", "config/trash_retention", "2h\n") == {"trash_retention": "2h"}
    web.json("DELETE", "pipelines/test")
    assert web.send("GET", "pipelines/test").refusal == (404, "not_found")
    [deleted] = web.get("pipelines?trash=true")
    act(f"restore?incarnation={deleted['incarnation']}", "paused")
    act("resume", "working")


def test_a_wrong_request_is_refused_with_its_reason_and_changes_nothing(cluster, tmp_path):
    web = Web(cluster.start(controllers=1, workers=0).controllers[0])
    good = yaml.safe_dump(pipeline({"read": file_reader(str(tmp_path / "in"))}, ["events"]))
    for method, path, body, status, message in [
        ("POST", "pipelines?dryrun=true", good, 400, "unknown parameter `dryrun`"),
        ("POST", "pipelines?dry_run=maybe", good, 400, "expected true or false"),
        ("POST", "pipelines?if_version=0&if_version=1", good, 400, "only once"),
        ("POST", "pipelines", "", 400, "the spec is empty"),
        ("POST", "pipelines", "name: a\nspek: {}", 400, "2:1: spek: unknown field"),
        ("POST", "pipelines", good.replace("json", "${FORMAT}"), 400, "must be expanded"),
        ("POST", "pipelines", b"name: a\n# caf\xe9", 400, "line 2 of the body is not UTF-8"),
        ("POST", "pipelines", "#" * (2**20 + 1), 413, "larger than 1 MiB"),
        ("POST", "pipelines/test/offsets", None, 400, "give `to`"),
        ("GET", "pipelines/test/streams/s/tail?cursor=x", None, 400, "the last answer"),
        ("GET", "pipelines/%3Cb%3E", None, 404, "no pipeline named <b>"),
        ("GET", "history?pipeline=test", None, 404, "no pipeline named test"),
        ("GET", "pipelines/test/stop", None, 405, "does not take GET"),
        ("GET", "/api/v2/pipelines", None, 404, "there is no /api/v2/pipelines"),
        ("POST", "/tailrace.v1.Api/Stop", b"\0\0\0\0\0", 404, "there is no /tailrace"),
    ]:
        reply = web.send(method, path, body)
        assert (reply.status, message in reply.json["error"]) == (status, True), (path, reply)
    assert web.get("pipelines") == []
    for saved in ["\ufeff" + good, good.replace("\n", "\r\n"), json.dumps(yaml.safe_load(good))]:
        assert web.json("POST", "pipelines?dry_run", saved.encode())["outcome"] == "created"


def test_run_shows_its_pipeline_and_changes_nothing(tailrace, tmp_path):
    exact = {"id": "9007199254740993", "amount": "CAST('0.10' AS DECIMAL(5,2))"}
    computations = {
        "read": {"source": {"type": "generator", "rate": "200/s"}, "output": "bids"},
        "shape": {"input": "bids", "select": exact, "output": "events"},
    }
    flags = [*LISTEN, "--allow-host", "ops.test"]
    run = tailrace.start(tailrace.spec(pipeline(computations, ["events"])), flags=flags)
    web = Web(run)
    assert web.send("POST", "pipelines/test/stop").refusal == (409, "failed_precondition")
    assert f"the console is at http://{run.address}/" in run.stderr

    def tail():
        reply = web.send("GET", "pipelines/test/streams/events/tail")
        return json.loads(reply.text, parse_float=Decimal)["rows"]

    assert run.until(tail, "a sample")[0] == {"id": 2**53 + 1, "amount": Decimal("0.10")}
    nodes = web.get("pipelines/test/graph")["nodes"]
    assert [(n["name"], n["kind"], n["inputs"], n["runs_in"]) for n in nodes] == [
        ("read", "source", [], ["read"]),
        ("shape", "swift", ["bids"], ["read"]),
        ("to_events", "sink", ["events"], ["read"]),
    ]
    run.until(lambda: web.get("history")[0]["samples"][-1]["counts"]["read"], "a history")

    assert web.send("GET", "pipelines", host="ops.test:80").status == 200
    assert web.send("GET", "pipelines", host="other.test").refusal == (403, "unknown_host")
    assert web.send("GET", "/metrics", origin="http://other.test").refusal == (403, "cross_origin")
    run.stop()


def test_every_route_is_documented():
    text = (CHECKOUT / "docs/http-api.md").read_text()
    documented = re.findall(r"`(GET|POST|PUT|DELETE) /(\S+?)`", text)
    placeholders = re.compile(r"\{\w+\}|\b[A-Z]+\b")

    def shapes(all):
        return {(method, placeholders.sub("*", path)) for method, path in all}

    assert shapes(documented) == shapes(routes())


def test_every_line_of_a_json_log_is_an_object(tailrace, tmp_path):
    write_lines(tmp_path / "in.jsonl", [event(1, 0), b'{"k": "\\u001b\\n"}'])
    spec = tailrace.spec(pipeline({"read": file_reader()}, ["events"]))
    run = tailrace.run(spec, flags=["--log-format", "json", *LISTEN], status=1)
    entries = [json.loads(line) for line in run.stderr.splitlines()]
    assert all(entry.keys() >= {"time", "level", "target", "message"} for entry in entries)
    assert any(entry["message"].startswith("listening on") for entry in entries)
    assert any(e["level"] == "error" and "in.jsonl" in e["message"] for e in entries)
    assert entries[-1]["message"].startswith("paused: read")

    tailrace.env["TAILRACE_LOG_FORMAT"] = "json"
    refusal = json.loads(tailrace.call("validate", "-f", "missing", status=2).stderr)
    assert refusal["level"] == "error"
    assert refusal["message"].startswith("cannot read the spec")


@pytest.mark.parametrize(
    ("typed", "offered"), [("sta", "start state status"), ("run --fr", "--fresh")]
)
def test_bash_completes_commands_and_flags(tailrace, typed, offered):
    script = tailrace.call("completions", "bash").stdout + (
        f"COMP_WORDS=(tailrace {typed}); COMP_CWORD={len(typed.split())}\n"
        '_tailrace tailrace "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}"'
    )
    printed = subprocess.check_output(["bash"], input=script, text=True)
    assert sorted(printed.split()) == offered.split()
