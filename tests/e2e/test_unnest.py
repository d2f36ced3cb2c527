"""`unnest` gives each item one row, or its message none."""

import base64
import json
import random

from oracle import assert_same_rows
from pipelines import columns, file_reader, pipeline, write_lines

ORDERS = {"id": "int64", "items": {"list": {"struct": {"sku": "string", "count": "int64"}}}}
ITEMS = {"column": "items", "as": "item", "index": "line"}


def order(id, *counts):
    return {"id": id, "items": [{"sku": f"s{count}", "count": count} for count in counts]}


def test_a_failing_item_takes_its_whole_message_with_it(tailrace, out):
    orders = [order(1, 2, 3), order(2, 4, 0, 0), order(3), {"id": 4}, order(5, 6, 1)]
    write_lines(tailrace.folder / "in.jsonl", orders)
    lines = {
        "input": "events",
        "unnest": ITEMS | {"keep_empty": True},
        "where": "item.sku is distinct from 's6'",
        "select": {"id": "id", "line": "line", "share": "12 % item.count"},
        "on_error": {"to": "bad"},
        "output": "lines",
    }
    spec = pipeline({"read": file_reader(schema=ORDERS), "split": lines}, ["lines", "bad"])
    tailrace.run(tailrace.spec(spec))
    rows = [tuple(row.values()) for row in out("lines").rows()]
    assert rows == [(1, 1, 0), (1, 2, 0), (3, None, None), (4, None, None), (5, 2, 0)]
    [bad] = out("bad").rows()
    assert json.loads(base64.b64decode(bad["raw"])) == orders[1]
    assert bad["error"].startswith("item 2 of `items`: ")


def test_a_message_that_would_fill_the_memory_is_bad_alone(tailrace, out):
    messages = [{"text": "x" * (1 << 20), "n": [0] * 1000}, {"text": "a", "n": [1, None]}]
    write_lines(tailrace.folder / "in.jsonl", messages)
    schema = {"text": "string", "n": {"list": "int64"}}
    read = file_reader(schema=schema, unnest="n", on_error={"to": "bad"})
    tailrace.run(tailrace.spec(pipeline({"read": read}, ["events", "bad"])))
    assert out("events").rows() == [{"text": "a", "n": 1}, {"text": "a", "n": None}]
    assert ["1000 items" in row["error"] for row in out("bad").rows()] == [True]


def test_each_item_counts_once_through_crashes(tailrace, oracle, out):
    rng = random.Random(1)
    counts = ([rng.randrange(50) for _ in range(rng.choice([0, 1, 3, 40]))] for _ in range(1500))
    orders = [order(id, *each) for id, each in enumerate(counts)]
    write_lines(tailrace.folder / "in.jsonl", orders)
    select = {"id": "id", "line": "line", "sku": "item.sku", "count": "item.count"}
    computations = {
        "read": file_reader(schema=ORDERS, unnest=ITEMS, select=select),
        "sum": {
            "input": "events",
            "group_by": ["sku"],
            "aggregate": {"lines": "count(*)", "total": "sum(count * line)"},
            "output": "totals",
        },
    }
    spec = tailrace.spec(pipeline(computations, ["events", "totals"]))
    # Batches far smaller than some messages' items, and of another size in each run.
    for rows in (7, 13, 3):
        tuning = {
            "throttlers": {"slow": {"rate": "400/s", "burst": 40}},
            "computations": {"read": {"max_batch_rows": rows, "throttler": "slow"}},
            "sinks": {"to_events": {"max_batch_rows": rows}},
        }
        wanted = out("events").count() + 1000
        run = tailrace.start(spec, tailrace.spec({"dynamic_spec": tuning}, "slow.yaml"))
        run.until(lambda wanted=wanted: out("events").count() > wanted, "more rows")
        assert run.kill()
    tailrace.run(spec)

    oracle.execute(
        """CREATE TABLE lines AS SELECT id, generate_subscripts(items, 1) AS line,
           unnest(items, recursive := true) FROM read_json(?)""",
        str(tailrace.folder / "in.jsonl"),
    )
    assert_same_rows(out("events").rows(), oracle.rows("FROM lines"))
    totals = {sku: rest for sku, *rest in columns(out("totals").rows(), "sku", "lines", "total")}
    expected = oracle.execute("SELECT sku, count(*), sum(count * line) FROM lines GROUP BY sku")
    assert totals == {sku: rest for sku, *rest in expected.fetchall()}
