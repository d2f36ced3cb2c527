"""Standbys, hand-overs, rescaling and shadows under load. `bench/cluster` has their times."""

import json
import sys
from collections import Counter
from itertools import groupby
from pathlib import Path

import pytest

from auctions import TOTALS, Auctions, Output, by_key, milliseconds, window_start
from cluster import placement
from driver import LISTEN
from feed import AUCTIONS, Feed
from functions import SDK
from oracle import assert_same_rows
from pipelines import pipeline

LEDGER = """
name: {name}
spec:
  resources:
    kafka: {{type: kafka, bootstrap_servers: "{kafka}"}}
    py: {{type: companion}}
  streams:
    entries:
      schema: {{id: int64, auction: int64, number: int64}}
    totals:
      schema:
        auction: int64
        window_start: timestamp
        window_end: timestamp
        bids: int64
        spent: int64
  computations:
{read}
    total:
      input: bids
      group_by: [auction]
      function: {{resource: py, name: ledger}}
      outputs: [entries, totals]
  sinks:
    each: {{type: kafka, resource: kafka, input: entries, topic: {entries}, message_key: auction}}
    sums: {{type: kafka, resource: kafka, input: totals, topic: {totals}, message_key: auction}}
dynamic_spec:
  computations:
    read: {{desired_concurrency: 2, idle_timeout: 1h}}
    total: {{partitions: 2}}
"""
LEDGER_COMMAND = [sys.executable, str(Path(__file__).with_name("ledger.py"))]
ENTRIES = (
    "SELECT id, auction, row_number() OVER (PARTITION BY auction ORDER BY id) AS number FROM bids"
)

STANDBY = {"standbys": 1}
# Bids a second that a dev build keeps up with, through a Python function or 32 partitions.
GENTLE = 200


class Ledger(Auctions):
    """One stage, which is the function in ledger.py."""

    template = LEDGER
    outputs = (
        ("entries", Output(ENTRIES, "auction", lambda row: row["id"])),
        ("totals", Output(TOTALS, "auction", window_start)),
    )
    keys = AUCTIONS

    def document(self, **tuning):
        document = super().document(**tuning)
        document["spec"]["resources"]["py"]["command"] = LEDGER_COMMAND
        return document


@pytest.fixture
def auctions(kafka, oracle, tmp_path):
    return Auctions(kafka, oracle, tmp_path)


@pytest.fixture
def ledger(cluster, kafka, oracle, tmp_path):
    cluster.tailrace.env["PYTHONPATH"] = SDK
    cluster.worker_flags += ["--allow-command", " ".join(LEDGER_COMMAND)]
    return Ledger(kafka, oracle, tmp_path)


def configure(cluster, **settings):
    for key, value in settings.items():
        cluster.call("config", "set", key, value)


def hold_still(cluster):
    """Jobs then move only for the test's own reasons, and a frozen worker keeps its jobs."""
    configure(cluster, worker_timeout="10m", rebalance_delay="1h", balance_interval="1h")


def finish(cluster, subject, feed, **options):
    subject.check(cluster, feed, lambda: cluster.call("stop", subject.name), **options)


def workers_of(entries, computation):
    return [entry["worker"] for entry in entries if entry["computation"] == computation]


def until_warm(cluster, name):
    """Every job has a standby, and every standby is warm."""

    def is_warm(status):
        warm = [standby["computation"] for standby in status["standbys"] if standby["warm"]]
        jobs = [job["computation"] for job in status["jobs"]]
        return status["healthy"] and Counter(warm) == Counter(jobs)

    return cluster.until_status(name, is_warm, "warm standbys")


def test_a_standby_in_another_zone_takes_over_and_other_jobs_run_on(cluster, kafka, auctions):
    zones = {"w1": "east", "w2": "east", "w3": "west", "w4": "west"}
    cluster.add_controller()
    for zone in zones.values():
        cluster.add_worker("--zone", zone)
    cluster.until_joined(*zones)
    assert {w["id"]: w["zone"] for w in cluster.json("balance")["workers"]} == zones
    hold_still(cluster)
    # With one job each, a computation's name says whose standby it is.
    single = STANDBY | {"partitions": 1}
    read = STANDBY | {"desired_concurrency": 1}
    cluster.apply(auctions.document(read=read, total=single, rank=single))

    def until_guarded():
        status = until_warm(cluster, auctions.name)
        for job in status["jobs"]:
            [standby] = workers_of(status["standbys"], job["computation"])
            assert zones[standby] != zones[job["worker"]], status
        return status

    with Feed(kafka, auctions.bids) as feed:
        auctions.flows(cluster, feed, "at first")
        for computation in ("total", "read"):
            before = until_guarded()
            [lost] = workers_of(before["jobs"], computation)
            others = {job: on for job, on in placement(before).items() if on != lost}
            assert others

            # Its time-out is far off, so only noticing that the process has gone can pass this.
            cluster.workers[lost].kill()
            auctions.flows(cluster, feed, f"after {lost} was killed")
            after = until_guarded()
            assert workers_of(after["jobs"], computation) == workers_of(
                before["standbys"], computation
            )
            assert others.items() <= placement(after).items()
            cluster.workers[lost].start()
            cluster.until_joined(lost)
    finish(cluster, auctions, feed)


def test_a_rolling_restart_hands_over_every_job(cluster, kafka, auctions):
    cluster.start(controllers=2, workers=3)
    hold_still(cluster)
    # `rank` has no standby, so its copies are made for the move.
    cluster.apply(auctions.document(read=STANDBY, total=STANDBY))

    with Feed(kafka, auctions.bids) as feed:
        auctions.flows(cluster, feed, "at first")
        for name, worker in cluster.workers.items():
            jobs = cluster.until_healthy(auctions.name)["jobs"]
            held = Counter(job["computation"] for job in jobs if job["worker"] == name)
            assert held
            worker.stop()

            assert name not in placement(cluster.status(auctions.name)).values()
            cluster.until(lambda: not cluster.json("balance")["running"], "the moves' end")
            history = cluster.json("balance")["history"]
            moves = [move for move in history if move["from"] == name and not move["standby"]]
            assert Counter(move["computation"] for move in moves) == held
            assert {(move["pipeline"], move["state"]) for move in moves} == {
                (auctions.name, "done")
            }
            auctions.flows(cluster, feed, f"after {name} left")
            worker.start()
            cluster.until_joined(name)

        before = placement(cluster.until_healthy(auctions.name))
        for _ in cluster.controllers:
            leader = cluster.leader()
            leader.stop()
            assert placement(cluster.until_healthy(auctions.name)) == before
            leader.start()
        auctions.flows(cluster, feed, "after every server was restarted")
    finish(cluster, auctions, feed)


def test_a_new_worker_gets_work_until_none_is_high(cluster, kafka, auctions):
    cluster.start(controllers=1, workers=1)
    hold_still(cluster)
    configure(cluster, balance_interval="1s")
    cluster.apply(auctions.document())

    def classes():
        balance = cluster.json("balance")
        moving = balance["pending"] or balance["running"]
        return None if moving else {worker["id"]: worker["class"] for worker in balance["workers"]}

    with Feed(kafka, auctions.bids) as feed:
        auctions.flows(cluster, feed, "at first")
        cluster.add_worker()
        cluster.until(lambda: classes() == {"w1": "HIGH", "w2": "LOW"}, "an imbalance")
        # The delay holds the balancer back.
        auctions.flows(cluster, feed, "after w2 joined")
        assert set(placement(cluster.status(auctions.name)).values()) == {"w1"}

        configure(cluster, rebalance_delay="1s")
        cluster.until(lambda: classes() == {"w1": "MID", "w2": "MID"}, "a balance")
        assert set(placement(cluster.until_healthy(auctions.name)).values()) == {"w1", "w2"}
        history = cluster.json("balance")["history"]
        assert ("w1", "w2", "done") in [(m["from"], m["to"], m["state"]) for m in history]
        auctions.flows(cluster, feed, "after the moves")
    finish(cluster, auctions, feed)


def is_scaled(status, computations, partitions):
    counts = {len(workers_of(status["jobs"], computation)) for computation in computations}
    return status["healthy"] and not status["rescaling"] and counts == {partitions}


def scaled(subject, computations, partitions):
    return subject.document(**{name: {"partitions": partitions} for name in computations})


@pytest.mark.parametrize(
    ("fixture", "computations"),
    [("auctions", ["total", "rank"]), ("ledger", ["total"])],
    ids=["windows", "function"],
)
def test_4_to_16_to_3_partitions_with_a_crash_in_a_split(
    cluster, kafka, request, fixture, computations
):
    subject = request.getfixturevalue(fixture)
    cluster.start(controllers=1, workers=3)
    hold_still(cluster)
    cluster.apply(scaled(subject, computations, 4))

    def until_scaled(partitions):
        def has_scaled(status):
            assert status["state"] == "working"
            return is_scaled(status, computations, partitions)

        status = cluster.until_status(subject.name, has_scaled, f"{partitions} partitions")
        subject.flows(cluster, feed, f"from {partitions} partitions")
        return status

    with Feed(kafka, subject.bids, GENTLE) as feed:
        subject.flows(cluster, feed, "at first")
        # It holds a parent, so the split cannot end before the crash.
        victim = cluster.workers[workers_of(until_scaled(4)["jobs"], "total")[0]]
        victim.freeze()
        applying = cluster.spawn(
            "apply", "-f", cluster.tailrace.spec(scaled(subject, computations, 16))
        )
        cluster.until_status(subject.name, lambda s: "total" in s["rescaling"], "the split")
        victim.kill()
        applying.wait()
        victim.start()

        def has_cut(status):
            draining = any(job["draining"] for job in status["jobs"])
            return draining or len(workers_of(status["jobs"], "total")) > 4

        # A second crash, as the parents drain or the children begin.
        jobs = cluster.until_status(subject.name, has_cut, "the parents' draining")["jobs"]
        cluster.workers[workers_of(jobs, "total")[0]].restart()
        until_scaled(16)

        cluster.apply(scaled(subject, computations, 3))
        until_scaled(3)
    finish(cluster, subject, feed)


def test_run_follows_a_change_of_partitions(tailrace, kafka, auctions):
    computations = ["total", "rank"]

    def run_with(partitions):
        spec = tailrace.spec(scaled(auctions, computations, partitions))
        run = tailrace.start(spec, flags=LISTEN)
        auctions.flows(run, feed, f"from {partitions} partitions")
        run.until(
            lambda: is_scaled(tailrace.status(auctions.name, run), computations, partitions),
            f"{partitions} partitions",
        )
        return run

    with Feed(kafka, auctions.bids) as feed:
        run_with(2).stop()
        assert run_with(5).kill()
        run = run_with(3)
    auctions.check(run, feed, run.stop)


def test_status_names_a_hot_key(tailrace):
    # Half of the bids have the key 777777, and the rest are spread over 1,000 others.
    key = "CASE WHEN auction % 2 = 0 THEN 777777 ELSE auction END"
    source = {"type": "generator", "rate": "2000/s", "auctions": 2000}
    counting = {"input": "bids", "aggregate": {"bids": "count(*)"}}
    computations = {
        "read": {"source": source, "select": {"skewed": key, "even": "auction"}, "output": "bids"},
        "skewed": counting | {"group_by": ["skewed"], "output": "by_skewed"},
        "even": counting | {"group_by": ["even"], "output": "by_even"},
    }
    tuning = {"skewed": {"partitions": 1}, "even": {"partitions": 1}}
    document = pipeline(computations, ["by_skewed", "by_even"], tuning=tuning)
    run = tailrace.start(tailrace.spec(document), flags=LISTEN)

    def hot_keys():
        jobs = tailrace.status("test", run)["jobs"]
        return [(job["computation"], hot) for job in jobs for hot in job["hot_keys"]]

    [(computation, hot)] = run.until(hot_keys, "a hot key")
    assert computation == "skewed"
    assert hot["key"] == {"skewed": 777777}
    assert 0.3 < hot["share"] < 0.7
    assert "777777" in tailrace.call("status", "test", "--controller", run.address).stdout


def second_release(subject, **tuning):
    """The same pipeline, but for a column `release` in every row that it writes."""
    document = subject.document(**tuning)
    for sink in document["spec"]["sinks"].values():
        stamp = {"input": sink["input"], "derive": {"release": "2"}}
        sink["input"] += "_stamped"
        document["spec"]["computations"][f"stamp_{stamp['input']}"] = stamp | {
            "output": sink["input"]
        }
    return document


def start_shadow(cluster, document):
    cluster.call("shadow", "-f", cluster.tailrace.spec(document, "shadow.yaml"))


def until_shadow_passes(cluster, name, feed):
    """The shadow has computed results for bids not yet fed."""
    wanted = feed.now + 1000

    def has_passed(status):
        watermark = status["shadow"]["event_watermark"]
        return status["shadow"]["ready"] and watermark and milliseconds(watermark) > wanted

    cluster.until_status(name, has_passed, "the shadow's following")


def assert_written_by(subject, *releases):
    """Each key's rows come from these releases in turn."""
    for stream, output in subject.outputs:
        rows = subject.topics[stream].rows()
        for key, seen in by_key(rows, output.key, lambda row: row.get("release", 1)).items():
            turns = tuple(release for release, _ in groupby(seen))
            assert turns == releases, f"{stream}, {output.key} {key}"


def test_a_shadow_is_silent_until_promoted_and_a_second_promotion_rolls_back(
    cluster, kafka, auctions
):
    cluster.start(controllers=1, workers=2)
    hold_still(cluster)
    cluster.apply(auctions.document())

    with Feed(kafka, auctions.bids) as feed:
        auctions.flows(cluster, feed, "at first")
        before = cluster.until_healthy(auctions.name)
        assert before["shadow"] is None
        start_shadow(cluster, second_release(auctions))
        assert cluster.status(auctions.name)["shadow"]["ready"]
        until_shadow_passes(cluster, auctions.name, feed)
        assert_written_by(auctions, 1)

        for promotion in ("the promotion", "the rollback"):
            cluster.call("promote", auctions.name)
            auctions.flows(cluster, feed, f"after {promotion}")
            until_shadow_passes(cluster, auctions.name, feed)

        cluster.call("shadow", "--remove", auctions.name)
        assert cluster.status(auctions.name)["shadow"] is None
        auctions.flows(cluster, feed, "with the shadow removed")
    finish(cluster, auctions, feed, ignoring=["release"])
    assert_written_by(auctions, 1, 2, 1)


def test_a_promotion_outlives_its_leader(cluster, kafka, auctions):
    cluster.start(controllers=2, workers=2)
    hold_still(cluster)
    cluster.apply(auctions.document())

    with Feed(kafka, auctions.bids) as feed:
        auctions.flows(cluster, feed, "at first")
        start_shadow(cluster, second_release(auctions))
        leader, before = cluster.leader(), cluster.until_healthy(auctions.name)
        # It holds a job, so the drain cannot end before the leader dies.
        frozen = cluster.workers[workers_of(before["jobs"], "rank")[0]]
        frozen.freeze()
        promoting = cluster.spawn("promote", auctions.name)
        cluster.until_status(
            auctions.name, lambda s: any(job["draining"] for job in s["jobs"]), "the drain"
        )
        leader.kill()
        frozen.thaw()
        promoting.wait()
        auctions.flows(cluster, feed, "after the promotion")
    finish(cluster, auctions, feed, ignoring=["release"])
    assert_written_by(auctions, 1, 2)


def test_a_function_is_live_in_one_version_for_each_input(cluster, kafka, ledger, tmp_path):
    journals = {release: tmp_path / f"journal-{release}" for release in (1, 2)}
    tuning = {r: {"parameters": {"journal": str(path)}} for r, path in journals.items()}
    cluster.start(controllers=1, workers=2)
    hold_still(cluster)
    cluster.apply(ledger.document(total=tuning[1]))

    with Feed(kafka, ledger.bids, GENTLE) as feed:
        ledger.flows(cluster, feed, "at first")
        start_shadow(cluster, second_release(ledger, total=tuning[2]))
        until_shadow_passes(cluster, ledger.name, feed)
        cluster.call("promote", ledger.name)
        until_shadow_passes(cluster, ledger.name, feed)
        ledger.flows(cluster, feed, "after the promotion")
    finish(cluster, ledger, feed, ignoring=["release"])
    assert_written_by(ledger, 1, 2)

    entries = ledger.topics["entries"].rows()
    for release, path in journals.items():
        calls = [json.loads(line) for line in path.read_text().splitlines()]
        written = {row["id"] for row in entries if row.get("release", 1) == release}
        assert {call["id"] for call in calls if not call["is_shadow"]} == written
        shadowed = {call["id"] for call in calls if call["is_shadow"]}
        assert shadowed
        assert not shadowed & written


def test_promotion_over_a_paused_pipeline_needs_force_and_loses_nothing(cluster, kafka, auctions):
    cluster.start(controllers=1, workers=2)
    hold_still(cluster)
    cluster.apply(auctions.document())

    with Feed(kafka, auctions.bids) as feed:
        auctions.flows(cluster, feed, "at first")
        start_shadow(cluster, second_release(auctions))
        cluster.call("pause", auctions.name)
        assert "--force" in cluster.call("promote", auctions.name, status=2).stderr
        assert cluster.status(auctions.name)["state"] == "paused"

        forced = cluster.call("promote", auctions.name, "--force")
        assert "repeat" in forced.stdout + forced.stderr
        auctions.flows(cluster, feed, "after the promotion")

    def distinct(stream):
        rows = auctions.topics[stream].rows()
        texts = {
            json.dumps({n: row[n] for n in row if n != "release"}, sort_keys=True) for row in rows
        }
        return [json.loads(text) for text in texts]

    answers = auctions.close_windows(feed)
    cluster.until(
        lambda: all(len(distinct(stream)) >= len(answer) for stream, answer in answers.items()),
        "the last results",
    )
    cluster.call("stop", auctions.name)
    for stream, answer in answers.items():
        assert_same_rows(distinct(stream), answer)
    assert_written_by(auctions, 1, 2)
