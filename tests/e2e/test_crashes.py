"""Exactly once: however often a run is killed, its readers see DuckDB's answer and no more.

Every bid counts in every sum, so one that is lost or taken twice on either shuffle changes a row.
Set TAILRACE_TEST_SEED to try other inputs and other moments.
"""

import os
import random
import time

import pytest

from folders import Folder
from oracle import assert_same_rows

KILLS = 20
SEED = int(os.environ.get("TAILRACE_TEST_SEED", "1"))

# A machine that finishes one size of input in too few lives goes on to the next.
SIZES = [320_000, 1_280_000, 5_120_000]

# A bid a millisecond, each up to half a second out of order.
BIDS = """
    CREATE OR REPLACE TABLE bids AS
    SELECT
        i AS id,
        (hash(i || 'auction' || $2) % 200)::BIGINT AS auction,
        (hash(i || 'bidder' || $2) % 20)::BIGINT AS bidder,
        (hash(i || 'price' || $2) % 1000)::BIGINT - 20 AS price,
        1735689600000 + i - (hash(i || 'delay' || $2) % 500)::BIGINT AS ts
    FROM range($1) AS numbers(i)
"""

TOTALS = """
    SELECT
        auction,
        epoch_ms(ts // 2000 * 2000) AS window_start,
        window_start + INTERVAL 2 SECONDS AS window_end,
        count(*) AS bids,
        count(DISTINCT bidder) AS bidders,
        sum(price) AS spent
    FROM bids WHERE price > 0 GROUP BY auction, window_start
"""

# One sink on each kind of origin: the source, the first stage and the second.
ANSWERS = {
    "high_bids": "SELECT id, price FROM bids WHERE price >= 950",
    "totals": TOTALS,
    "league": f"""
        SELECT
            bidders,
            start AS window_start,
            start + INTERVAL 4 SECONDS AS window_end,
            count(*) AS auctions,
            sum(bids) AS bids,
            sum(spent) AS spent
        FROM (SELECT *, time_bucket(INTERVAL 4 SECONDS, window_start) AS start FROM ({TOTALS}))
        GROUP BY bidders, start
    """,
}


def pipeline(name, source, sinks, resources):
    schema = dict.fromkeys(["id", "auction", "bidder", "price"], "int64") | {"ts": "timestamp"}
    computations = {
        "read": {
            "source": source | {"format": "json", "schema": schema},
            "event_time": {"column": "ts", "out_of_orderness": "1s"},
            "output": "bids",
        },
        "pick": {
            "input": "bids",
            "where": "price >= 950",
            "select": {"id": "id", "price": "price"},
            "output": "high_bids",
        },
        "total": {
            "input": "bids",
            "where": "price > 0",
            "group_by": ["auction"],
            "window": {"size": "2s"},
            "aggregate": {
                "bids": "count(*)",
                "bidders": "count(distinct bidder)",
                "spent": "sum(price)",
            },
            "output": "totals",
        },
        "rank": {
            "input": "totals",
            "group_by": ["bidders"],
            "window": {"size": "4s"},
            "aggregate": {"auctions": "count(*)", "bids": "sum(bids)", "spent": "sum(spent)"},
            "output": "league",
        },
    }
    sinks = {
        f"{stream}_out": sinks[stream] | {"input": stream, "format": "json"} for stream in sinks
    }
    # Small epochs, so that a kill finds many of them in flight.
    small = {"max_batch_rows": 200, "max_batch_interval": "10ms"}
    return {
        "version": 1,
        "name": name,
        "spec": {"resources": resources, "computations": computations, "sinks": sinks},
        "dynamic_spec": {
            "computations": {
                "read": small | {"desired_concurrency": 2},
                "total": small | {"partitions": 3},
                "rank": small | {"partitions": 2},
            },
            "sinks": {sink: {"max_batch_interval": "10ms"} for sink in sinks},
        },
    }


@pytest.fixture
def kafka_to_kafka(kafka):
    def lay_out(name, lines):
        bids = kafka.topic("bids", partitions=4)
        bids.write(lines)
        outputs = {stream: kafka.topic(stream, partitions=2) for stream in ANSWERS}
        place = {"type": "kafka", "resource": "kafka"}
        source = place | {"topic": bids.name, "finite": True}
        sinks = {stream: place | {"topic": topic.name} for stream, topic in outputs.items()}
        return pipeline(kafka.unique(name), source, sinks, {"kafka": kafka.resource}), outputs

    return lay_out


@pytest.fixture
def file_to_file(tmp_path):
    def lay_out(name, lines):
        folder = tmp_path / name
        folder.mkdir()
        for part in range(2):
            (folder / f"bids-{part}.jsonl").write_text("\n".join(lines[part::2]) + "\n")
        outputs = {stream: Folder(folder / stream) for stream in ANSWERS}
        source = {"type": "file", "path": f"{name}/bids-*.jsonl"}
        sinks = {stream: {"type": "file", "path": f"{name}/{stream}"} for stream in outputs}
        return pipeline(name, source, sinks, {}), outputs

    return lay_out


def kill_repeatedly(start, output, total, rng):
    """Kills runs until `KILLS` have died in mid-work or the work runs out, and returns how many.

    A kill counts only if that run was alive, had added to `output`, and had not finished it.
    """
    for kills in range(KILLS):
        before = len(output.rows())
        if before >= total:
            return kills
        began = time.monotonic()
        run = start()
        run.until(lambda before=before: output.count() > before, "new output")
        recovery = time.monotonic() - began
        time.sleep(rng.uniform(0, 0.1))
        if not run.kill():
            run.wait()
            return kills
        if len(output.rows()) >= total:
            return kills

        # Now and then, one more that does not count, while the next run is still recovering.
        if rng.random() < 0.3:
            run = start()
            time.sleep(rng.uniform(0, min(recovery, 1)))
            if not run.kill():
                run.wait()
    return KILLS


@pytest.mark.parametrize("route", ["kafka_to_kafka", "file_to_file"])
def test_twenty_kills_change_nothing(route, request, tailrace, oracle):
    lay_out = request.getfixturevalue(route)
    for size in SIZES:
        oracle.execute(BIDS, size, str(SEED))
        answers = {stream: oracle.rows(query) for stream, query in ANSWERS.items()}
        lines = [line for (line,) in oracle.execute("SELECT to_json(bids) FROM bids").fetchall()]
        document, outputs = lay_out(f"crashes-{size}", lines)
        spec = tailrace.spec(document)

        def start(spec=spec, size=size):
            return tailrace.spawn("run", "-f", spec, "--data-dir", f"data-{size}")

        total = len(answers["league"])
        kills = kill_repeatedly(start, outputs["league"], total, random.Random(SEED))
        print(f"{size} bids: {kills} kills, by row {outputs['league'].count()} of {total}")
        start().wait(timeout=600)
        for stream, answer in answers.items():
            assert_same_rows(outputs[stream].rows(), answer)
        if kills == KILLS:
            return
    pytest.fail(f"even {size} bids were finished after {kills} kills")
