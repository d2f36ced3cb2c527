"""The commands: their exit statuses, their messages, and what `run` keeps between calls."""

import json
import os
import pty
import random
import re
import resource
import shlex
import signal
import subprocess
import time

import pytest
import yaml
from confluent_kafka import ConsumerGroupTopicPartitions

from driver import LISTEN, PATIENCE, Summary
from folders import Folder

COPY = """
version: 1
name: copy
spec:
  computations:
    read:
      source: {type: file, path: in.jsonl, format: json, schema: {n: int64}}
      output: numbers
  sinks:
    out: {type: file, input: numbers, path: out, format: json}
"""
ENDLESS = """
version: 1
name: endless
spec:
  computations:
    read: {source: {type: generator, rate: 2000/s, auctions: 5}, output: bids}
    count: {input: bids, group_by: [auction], aggregate: {bids: count(*)}, output: counts}
  sinks:
    out: {type: file, input: counts, path: out, format: json}
"""
SUMMARY = r"{}: read \d+, written \d+, late \d+, bad \d+ in \d+\.\ds"


def write_numbers(tailrace, lines):
    (tailrace.folder / "in.jsonl").write_text("".join(f'{{"n": {n}}}\n' for n in lines))


def output(tailrace):
    return Folder(tailrace.folder / "out")


def numbers(tailrace):
    return sorted(row["n"] for row in output(tailrace).rows())


def counted(tailrace):
    """How many bids the latest running results stand for."""
    latest = {}
    for row in output(tailrace).rows():
        latest[row["auction"]] = max(row["bids"], latest.get(row["auction"], 0))
    return sum(latest.values())


def ends_as(run, word):
    return re.fullmatch(SUMMARY.format(word), run.stderr.splitlines()[-1])


def started(tailrace, *overlays, flags=()):
    """The endless pipeline, once it has written something new."""
    before = output(tailrace).count()
    run = tailrace.start(tailrace.spec(ENDLESS), *overlays, flags=flags)
    run.until(lambda: output(tailrace).count() > before, "output")
    return run


def test_a_completed_pipeline_runs_again_only_afresh(tailrace):
    write_numbers(tailrace, range(3))
    spec = tailrace.spec(COPY)
    first = tailrace.run(spec)
    assert ends_as(first, "completed")
    assert first.summary == Summary(3, 3)

    again = tailrace.run(spec)
    assert ends_as(again, "completed")
    assert again.summary == Summary(0, 0)
    tailrace.env["TAILRACE_FRESH"] = "true"
    assert tailrace.run(spec).summary == Summary(0, 0)
    assert numbers(tailrace) == [0, 1, 2]

    assert tailrace.run(spec, flags=["--fresh"]).summary == Summary(3, 3)
    assert numbers(tailrace) == [0, 0, 1, 1, 2, 2]


def test_a_directory_holds_several_pipelines_and_only_the_named_one_runs(tailrace):
    first = started(tailrace).stop()
    rows = output(tailrace).count()
    write_numbers(tailrace, range(3))
    elsewhere = tailrace.spec("spec: {sinks: {out: {path: copied}}}", "elsewhere.yaml")
    tailrace.run(tailrace.spec(COPY, "copy.yaml"), elsewhere, flags=["--fresh"])
    assert output(tailrace).count() == rows

    second = started(tailrace).stop()
    assert counted(tailrace) == first.summary.read + second.summary.read


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_drains_everything_that_was_read(tailrace, number):
    run = started(tailrace)
    run.signal(number)
    run.wait()
    assert ends_as(run, "stopped")
    assert counted(tailrace) == run.summary.read
    assert output(tailrace).count() == run.summary.written


def test_an_outage_is_explained_and_a_second_signal_does_not_wait_for_it(tailrace, closed_port):
    kafka = {"type": "kafka", "bootstrap_servers": closed_port}
    sink = {"type": "kafka", "path": None, "resource": "kafka", "topic": "out"}
    overlay = {"spec": {"resources": {"kafka": kafka}, "sinks": {"out": sink}}}
    specs = tailrace.spec(ENDLESS), tailrace.spec(overlay, "overlay.yaml")
    run = tailrace.start(*specs, flags=LISTEN)
    run.until(lambda: "(trying again)" in run.stderr, "a reason")
    status = tailrace.status("endless", run)
    assert (status["state"], status["healthy"]) == ("working", False)

    run.signal(signal.SIGINT)
    run.until(lambda: "draining, waiting for count" in run.stderr, "what the drain waits for")
    run.signal(signal.SIGINT)
    assert ends_as(run.wait(status=1, timeout=10), "stopped")


def test_the_last_offsets_are_mirrored_before_the_exit(tailrace, kafka):
    topic, group = kafka.topic("numbers"), kafka.unique("group")
    topic.write({"n": n} for n in range(50))
    source = {"type": "kafka", "path": None, "resource": "kafka", "topic": topic.name}
    read = {"source": source | {"finite": True, "group_id": group}}
    overlay = {"spec": {"resources": {"kafka": kafka.resource}, "computations": {"read": read}}}
    tailrace.run(tailrace.spec(COPY), tailrace.spec(overlay, "overlay.yaml"))
    answer = kafka.admin.list_consumer_group_offsets([ConsumerGroupTopicPartitions(group)])
    assert [found.offset for found in answer[group].result(PATIENCE).topic_partitions] == [50]


def test_a_directory_in_use_is_refused_even_afresh(tailrace):
    run = started(tailrace)
    refused = tailrace.run(tailrace.spec(ENDLESS), flags=["--fresh"], status=1)
    assert "data is in use by another process" in refused.stderr
    read = run.stop().summary.read
    assert counted(tailrace) == read


def test_a_spec_that_does_not_fit_is_refused_and_other_partitions_are_not(tailrace):
    sink = {"type": "file", "input": "bids", "path": "bids", "format": "json"}
    copy = tailrace.spec({"spec": {"sinks": {"copy": sink}}}, "copy.yaml")
    first = started(tailrace, copy).stop()
    rekeyed = tailrace.spec("spec: {computations: {count: {group_by: [bidder]}}}", "key.yaml")
    refused = tailrace.run(tailrace.spec(ENDLESS), rekeyed, status=2)
    assert "spec.computations.count.group_by" in refused.stderr

    more = tailrace.spec("dynamic_spec: {computations: {count: {partitions: 7}}}", "more.yaml")
    started(tailrace, copy, more).stop()
    # A stop during the split replaces the source's job, so `read` may count some bids twice.
    assert counted(tailrace) == Folder(tailrace.folder / "bids").count() > first.summary.read


def test_a_bad_record_pauses_after_all_before_it_and_on_error_moves_on(tailrace):
    write_numbers(tailrace, [*range(100), "oops", *range(100, 200)])
    spec = tailrace.spec(COPY)
    for _ in range(2):
        paused = tailrace.run(spec, status=1)
        assert ends_as(paused, "paused")
        assert "line 101" in paused.stderr
        assert numbers(tailrace) == list(range(100))

    bad = {"type": "file", "input": "rejects", "path": "bad", "format": "json"}
    overlay = {"computations": {"read": {"on_error": {"to": "rejects"}}}, "sinks": {"bad": bad}}
    assert tailrace.run(spec, tailrace.spec({"spec": overlay}, "on_error.yaml")).summary.bad == 1
    assert numbers(tailrace) == list(range(200))


def test_a_mistyped_path_can_simply_be_corrected(tailrace):
    write_numbers(tailrace, range(3))
    typo = tailrace.spec(COPY.replace("in.jsonl", "inn.jsonl"), "typo.yaml")
    assert "inn.jsonl" in tailrace.run(typo, status=1).stderr
    assert tailrace.run(tailrace.spec(COPY)).summary == Summary(3, 3)


def test_a_kill_while_the_store_is_being_made_does_no_harm(tailrace):
    write_numbers(tailrace, range(3))
    spec = tailrace.spec(COPY)
    moments = random.Random(1)
    for name in ["lock", "format", "database.new", "database.new/version", "database"]:
        store = tailrace.folder / name.replace("/", "-") / "tailrace-store"
        arguments = "run", "-f", spec, "--data-dir", store.parent
        run = tailrace.spawn(*arguments)
        run.until(lambda s=store, n=name: (s / n).exists() or (s / "database").exists(), name)
        time.sleep(moments.uniform(0, 0.005))
        run.kill()
        assert ends_as(tailrace.call(*arguments), "completed")
    assert numbers(tailrace) == [0] * 5 + [1] * 5 + [2] * 5


def test_a_disk_that_takes_no_more_is_waited_for(tailrace):
    # A limit on file size stands in for a full disk, once the signal that enforces it is ignored.
    wrapper = tailrace.folder / "wrapper"
    script = f'trap "" XFSZ; echo $$ > pid; exec {shlex.quote(str(tailrace.binary))} "$@"'
    wrapper.write_text(f"#!/bin/sh\n{script}\n")
    wrapper.chmod(0o755)
    tailrace.binary = wrapper
    run = started(tailrace)
    pid = int((tailrace.folder / "pid").read_text())
    soft, hard = resource.prlimit(pid, resource.RLIMIT_FSIZE)
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (8192, hard))
    run.until(lambda: "cannot use the store" in run.stderr, "a reason")
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (soft, hard))
    read = run.stop().summary.read
    assert counted(tailrace) == read


def test_status_shows_the_jobs(tailrace, closed_port):
    run = started(tailrace, flags=["--listen", "localhost:0"])
    status = run.until(lambda: (s := tailrace.status("endless", run))["healthy"] and s, "health")
    assert (status["name"], status["state"]) == ("endless", "working")
    assert [job["computation"] for job in status["jobs"]] == ["read"] + ["count"] * 4
    for job in status["jobs"]:
        assert (job["worker"], job["state"], job["reason_code"]) == ("local", "running", "")

    tailrace.env["TAILRACE_CONTROLLER"] = f"{closed_port},{run.address}"
    assert tailrace.call("status", "endless").stdout.startswith("endless: working")
    assert "no pipeline named other" in tailrace.call("status", "other", status=1).stderr
    nobody = tailrace.call("status", "endless", "--controller", closed_port, status=1)
    assert f"no controller answers at {closed_port}" in nobody.stderr


def test_a_terminal_gets_one_redrawn_line_and_then_the_summary(tailrace):
    ours, theirs = pty.openpty()
    command = [tailrace.binary, "run", "-f", tailrace.spec(ENDLESS)]
    env = tailrace.env | {"TERM": "xterm"}
    child = subprocess.Popen(command, cwd=tailrace.folder, env=env, stderr=theirs)
    try:
        os.set_blocking(ours, False)
        shown, deadline, signalled = b"", time.monotonic() + PATIENCE, False
        while not re.search(SUMMARY.format("stopped").encode() + rb"\r\n$", shown):
            assert time.monotonic() < deadline, shown
            if not signalled and shown.count(b"working") >= 3:
                assert b"\n" not in shown
                child.terminate()
                signalled = True
            try:
                shown += os.read(ours, 4096)
            except BlockingIOError:
                time.sleep(0.01)
        assert child.wait(PATIENCE) == 0
    finally:
        child.kill()
        child.wait()
        os.close(ours)
        os.close(theirs)


def test_validate_connects_only_when_asked(tailrace):
    spec = tailrace.spec(COPY)
    assert tailrace.call("validate", "-f", spec).stdout == "copy is valid\n"
    assert "in.jsonl" in tailrace.call("validate", "-f", spec, "--connect", status=1).stderr
    write_numbers(tailrace, range(3))
    tailrace.call("validate", "-f", spec, "--connect")


def test_render_and_schema_print_only_their_result(tailrace):
    overlay = tailrace.spec("spec: {sinks: {out: {path: '${OUT}'}}}", "overlay.yaml")
    tailrace.env["OUT"] = "elsewhere"
    rendered = tailrace.call("render", "-f", tailrace.spec(COPY), "-f", overlay).stdout
    assert (
        yaml.safe_load(rendered)["spec"]
        == yaml.safe_load(COPY.replace("path: out", "path: elsewhere"))["spec"]
    )
    assert "spec" in json.loads(tailrace.call("schema").stdout)["properties"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "--file"),
        (["-f", "missing.yaml"], "cannot read the spec missing.yaml"),
        (["-f", "huge.yaml"], "limit of 1 MiB"),
        (["-f", "pipeline.yaml", "-f", "typo.yaml"], "typo.yaml:1:"),
        (["-f", "pipeline.yaml", "--memory", "lots"], "not a size"),
        (["-f", "pipeline.yaml", "--listen", "7400"], "an address and a port"),
    ],
)
def test_a_wrong_call_is_status_2_and_stores_nothing(tailrace, arguments, message):
    tailrace.spec(COPY)
    tailrace.spec("spec: {sink: {}}", "typo.yaml")
    with (tailrace.folder / "huge.yaml").open("wb") as huge:
        huge.truncate(1 << 36)
    assert message in tailrace.call("run", *arguments, status=2).stderr
    (tailrace.folder / "huge.yaml").unlink()
    assert not (tailrace.folder / ".tailrace").exists()
