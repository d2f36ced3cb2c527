"""The examples in specs/ are valid, and do what they say."""

import base64
import json
from datetime import UTC, datetime, timedelta

import jsonschema
import pytest
import yaml

from driver import LISTEN, SPECS, Summary
from folders import Folder
from oracle import assert_same_rows

EXAMPLES = pytest.mark.parametrize("spec", sorted(SPECS.glob("*.yaml")), ids=lambda path: path.stem)


@EXAMPLES
def test_example_validates(tailrace, spec):
    tailrace.call("validate", "-f", spec)


@EXAMPLES
def test_example_fits_the_json_schema(spec):
    schema = json.loads((SPECS / "pipeline.schema.json").read_text())
    document = yaml.safe_load(spec.read_text())
    jsonschema.validate(document, schema)

    next(iter(document["spec"]["computations"].values()))["outptu"] = "misspelt"
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(document, schema)


def test_demo_totals_the_bids_that_it_generates(tailrace, oracle, tmp_path):
    def printed(run):
        return [json.loads(line) for line in run.stdout.splitlines()]

    demo = tailrace.run(SPECS / "demo.yaml")

    copy = {"type": "file", "input": "bids", "path": "bids", "format": "json"}
    overlay = tailrace.spec({"spec": {"sinks": {"copy": copy}}})
    again = tailrace.run(SPECS / "demo.yaml", overlay, flags=["--fresh"])
    answer = oracle.rows(
        """
        SELECT
            auction,
            time_bucket(INTERVAL 20 SECONDS, ts::TIMESTAMP) AS window_start,
            window_start + INTERVAL 20 SECONDS AS window_end,
            count(*) AS bids,
            sum(price) AS spent,
            max(price) AS highest
        FROM read_json($1, columns = {auction: BIGINT, price: BIGINT, ts: VARCHAR})
        GROUP BY auction, window_start
        """,
        str(tmp_path / "bids/*.jsonl"),
    )
    assert_same_rows(printed(demo), answer)
    assert_same_rows(printed(again), answer)
    assert demo.summary == Summary(read=60_000, written=len(answer))


def test_flights_gives_duckdbs_answer_and_only_once(tailrace, oracle, vega_datasets, tmp_path):
    answer = oracle.rows(
        """
        SELECT
            origin,
            strptime(date, '%Y/%m/%d %H:%M')::DATE::TIMESTAMP AS window_start,
            window_start + INTERVAL 1 DAY AS window_end,
            count(*) AS departures,
            count(*) FILTER (delay >= 15) AS delayed,
            count(DISTINCT destination) AS destinations,
            sum(distance) AS miles,
            min(delay) AS least_delay,
            avg(delay) AS mean_delay,
            max(delay) AS worst_delay
        FROM read_json($1, columns = {
            date: VARCHAR, delay: BIGINT, distance: BIGINT, origin: VARCHAR, destination: VARCHAR
        })
        GROUP BY origin, window_start
        """,
        str(vega_datasets / "flights-20k.json"),
    )
    output = Folder(tmp_path / "out/flights")

    run = tailrace.run(SPECS / "flights.yaml")
    assert_same_rows(output.rows(), answer)
    assert run.summary == Summary(read=20_000, written=len(answer))

    files = output.files()
    tailrace.run(SPECS / "flights.yaml")
    assert output.files() == files
    assert_same_rows(output.rows(), answer)


def test_auction_totals_sorts_good_bad_and_late_bids(tailrace, kafka, tmp_path):
    start = datetime(2025, 1, 1, tzinfo=UTC)

    def bid(auction, price, second):
        at = start + timedelta(seconds=second)
        return {"auction": auction, "bidder": 7, "price": price, "ts": at.isoformat()}

    def total(auction, second, bids, spent):
        opens = start + timedelta(seconds=second)
        window = {"window_start": opens, "window_end": opens + timedelta(seconds=10)}
        return {"auction": auction, "bids": bids, "spent": spent} | window

    bids, totals = kafka.topic("bids"), kafka.topic("totals", partitions=2)
    name = kafka.unique("auction-totals")
    topics = {
        "computations": {"read": {"source": {"topic": bids.name}}},
        "sinks": {"out": {"topic": totals.name}},
    }
    overlay = tailrace.spec({"name": name, "spec": topics})
    tailrace.env["KAFKA"] = kafka.address
    run = tailrace.start(SPECS / "auction-totals.yaml", overlay, flags=LISTEN)

    cut_off = b'{"auction": 1, "price":'
    bids.write([bid(1, 10, 1), bid(2, 5, 9), cut_off, bid(1, 0, 3), bid(1, 20, 2), bid(1, 7, 16)])
    run.until(lambda: totals.count() >= 2, "the first window's totals")
    status = tailrace.status(name, run)
    assert (status["name"], status["state"], status["healthy"]) == (name, "working", True)
    assert [job["computation"] for job in status["jobs"]].count("total") == 8

    bids.write([bid(1, 99, 4), bid(3, 1, 26)])
    run.until(lambda: totals.count() >= 3, "the second window's totals")
    run.stop()

    assert_same_rows(totals.rows(), [total(1, 0, 2, 30), total(2, 0, 1, 5), total(1, 10, 1, 7)])
    assert sorted(message.key() for message in totals.messages()) == [b"1", b"1", b"2"]
    late = bid(1, 99, 4) | {"ts": start + timedelta(seconds=4)}
    assert_same_rows(Folder(tmp_path / "out/late").rows(), [late])
    [bad] = Folder(tmp_path / "out/bad").rows()
    assert base64.b64decode(bad["raw"]) == cut_off
    assert (run.summary.late, run.summary.bad) == (1, 1)
