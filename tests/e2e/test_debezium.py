"""A topic of Debezium's changes."""

import base64
import json
import random
from datetime import date, datetime
from decimal import Decimal

import pytest

from debezium import ENCODINGS, PLACEHOLDERS, SCHEMA, UNCHANGED, Changes, person
from decoding import decoder, written
from driver import SPECS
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


def change_at_random(changes, rng, table):
    """`table` has the source's rows by id. So few ids meet several changes in each batch."""
    for number in range(150):
        id = rng.randrange(20)
        row = person(id + number) | {"id": id}
        if id not in table:
            changes.write("c", row)
            table[id] = row
        elif rng.random() < 0.3:
            # Compaction may have left either of them alone.
            sent = rng.choice([{"delete"}, {"tombstone"}, {"delete", "tombstone"}])
            if "delete" in sent:
                changes.write("d", row)
            if "tombstone" in sent:
                changes.tombstone(row)
            del table[id]
        else:
            kept = [name for name in PLACEHOLDERS if rng.random() < 0.5]
            changes.write("u", row | dict.fromkeys(kept, UNCHANGED))
            table[id] = row | {name: table[id][name] for name in kept}
    changes.flush()


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_the_example_mirrors_a_table(tailrace, kafka, database, registry, encoding):
    database.run("""
        CREATE TABLE people (
            id bigint PRIMARY KEY, name text NOT NULL, price numeric(20,2), rate numeric(20,6),
            born date, seen timestamp, paid timestamptz, story text NOT NULL, photo bytea,
            traits jsonb, tags text[], scores int[])
    """)
    db = database.resource | {"password": None}
    resources = {"kafka": kafka.resource, "db": db, "registry": registry.resource}
    rng, table = random.Random(1), {}

    def mirrored(row):
        seen, photo = row["seen"] + "Z", base64.b64encode(bytes.fromhex(row["photo"][2:]))
        return parsed(row | {"seen": seen, "photo": photo})

    # The second round's changes meet the rows that the first has stored.
    for _ in range(2):
        topic = kafka.topic("people", partitions=2)
        changes = Changes(kafka, topic, registry, encoding)
        change_at_random(changes, rng, table)
        source = changes.source | {"topic": topic.name, "finite": True, "schema": None}
        overlay = {"spec": {"resources": resources, "computations": {"read": {"source": source}}}}
        tailrace.run(SPECS / "mirror-table.yaml", tailrace.spec(overlay), flags=["--fresh"])
        rows = database.run("SELECT json_agg(people ORDER BY id) FROM people")
        rows = [mirrored(row) for row in json.loads(rows, parse_float=Decimal)]
        assert rows == [table[id] for id in sorted(table)]


def test_a_file_of_changes_is_read_but_not_aggregated(tailrace, out):
    events = [{"op": "c", "after": {"k": 1}}, {"op": "m"}, {"op": "d", "before": {"k": 1}}]
    write_lines(tailrace.folder / "in.jsonl", events)
    read = file_reader(schema={"k": "int64", "v": "int64"})
    read["source"]["envelope"] = "debezium"
    tailrace.run(tailrace.spec(pipeline({"read": read}, ["events"])))
    assert [(row["k"], row["_deleted"]) for row in out("events").rows()] == [(1, False), (1, True)]

    spec = tailrace.spec(pipeline({"read": read, "sum": totals()}, ["totals"]))
    assert "stream of changes" in tailrace.call("validate", "-f", spec, status=2).stderr
