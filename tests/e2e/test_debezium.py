"""A topic of Debezium's changes."""

import base64
from datetime import date, datetime

import pytest

from debezium import ENCODINGS, SCHEMA, Changes, person
from decoding import decoder, written
from pipelines import file_reader, pipeline, totals, write_lines

READERS = {
    "born": date.fromisoformat,
    "seen": datetime.fromisoformat,
    "paid": datetime.fromisoformat,
    "photo": base64.b64decode,
}


def parsed(row):
    return {name: value and READERS.get(name, lambda v: v)(value) for name, value in row.items()}


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_each_change_has_the_source_table_s_values(tailrace, kafka, registry, encoding):
    topic = kafka.topic("people")
    changes = Changes(kafka, topic, registry, encoding)
    rows = {"r": person(1), "c": person(2, price=None, traits="text"), "u": person(1, name="")}
    for op, row in rows.items():
        changes.write(op, row)
    changes.write("d", person(2))
    changes.tombstone(person(2))
    changes.write("c", person(3, name=None))
    changes.flush()
    document = decoder(kafka, topic, None, **changes.source)
    document["spec"]["resources"]["registry"] = registry.resource
    # `required` is then checked on the way out of the reader too.
    document["spec"]["streams"] = {"events": {"schema": SCHEMA}}
    tailrace.run(tailrace.spec(document))

    deleted = dict.fromkeys(SCHEMA) | {"id": 2, "_deleted": True}
    expected = [row | {"_deleted": False} for row in rows.values()] + [deleted, deleted]
    assert [parsed(row) for row in written(tailrace, "events")] == expected
    assert ["`name`" in row["error"] for row in written(tailrace, "bad")] == [True]


def test_a_file_of_changes_is_read_but_not_aggregated(tailrace, out):
    events = [{"op": "c", "after": {"k": 1}}, {"op": "m"}, {"op": "d", "before": {"k": 1}}]
    write_lines(tailrace.folder / "in.jsonl", events)
    read = file_reader(schema={"k": "int64", "v": "int64"})
    read["source"]["envelope"] = "debezium"
    tailrace.run(tailrace.spec(pipeline({"read": read}, ["events"])))
    assert [(row["k"], row["_deleted"]) for row in out("events").rows()] == [(1, False), (1, True)]

    spec = tailrace.spec(pipeline({"read": read, "sum": totals()}, ["totals"]))
    assert "stream of changes" in tailrace.call("validate", "-f", spec, status=2).stderr
