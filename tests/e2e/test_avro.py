"""Avro as fastavro writes it, and the schema registry."""

import base64
import json
import uuid
from datetime import UTC, date, datetime, time
from decimal import Decimal

from decoding import assert_errors, avro, decode, decoder, record, written
from driver import LISTEN

ID = record("Event", id="long")
MOMENT = datetime(1969, 7, 20, 20, 17, 40, 123456, UTC)
UUID = uuid.UUID("12345678-1234-5678-9abc-def012345678")
WIDE = Decimal("-1234567890123456789012345678.0123456789")


def logical(name, base, /, **more):
    return {"type": base, "logicalType": name} | more


SUIT = {"type": "enum", "name": "Suit", "symbols": ["CLUBS", "HEARTS"]}
ITEM = record("Item", sku="string", count=["null", "int"], ignored="double")
# By column: its Avro type, the value written, its declared type, and the value read.
CASES = {
    "flag": ("boolean", True, "bool", True),
    "small": ("int", -(2**31), "int32", -(2**31)),
    "large": ("long", 2**63 - 1, "int64", 2**63 - 1),
    "widened": ("int", 7, "decimal(5,2)", Decimal("7.00")),
    "single": ("float", 0.1, "float64", Decimal("0.1")),
    "double": ("double", float("-inf"), "float64", "-Infinity"),
    "text": ("string", 'é"\n', "string", 'é"\n'),
    "blob": ("bytes", b"\0\xff", "bytes", "AP8="),
    "fixed": ({"type": "fixed", "name": "Two", "size": 2}, b"ab", "string", "ab"),
    "suit": (SUIT, "HEARTS", "string", "HEARTS"),
    "ordinal": ("Suit", "HEARTS", "int32", 1),
    "absent": (["null", "string"], None, "string", None),
    "either": (["null", "string", "long"], 5, "json", 5),
    "wide": (logical("decimal", "bytes", precision=38, scale=10), WIDE, "decimal(38,10)", WIDE),
    "cents": (
        logical("decimal", "fixed", name="Cents", size=8, precision=12, scale=2),
        Decimal("-0.05"),
        "decimal(14,4)",
        Decimal("-0.0500"),
    ),
    "day": (logical("date", "int"), date(1899, 12, 31), "date", "1899-12-31"),
    "clock": (logical("time-micros", "long"), time(9, 5, 0, 7), "string", "09:05:00.000007"),
    "millis": (logical("timestamp-millis", "long"), -1, "timestamp", "1969-12-31T23:59:59.999Z"),
    "micros": (
        logical("timestamp-micros", "long"),
        MOMENT,
        {"type": "timestamp", "timezone": "Asia/Tokyo"},
        "1969-07-20T20:17:40.123456Z",
    ),
    "nanos": (logical("timestamp-nanos", "long"), 1999, "timestamp", "1970-01-01T00:00:00.000001Z"),
    "local": (
        logical("local-timestamp-millis", "long"),
        datetime(2024, 7, 1, 12),
        {"type": "timestamp", "timezone": "Europe/Berlin"},
        "2024-07-01T10:00:00Z",
    ),
    "seconds": ("long", 60, {"type": "timestamp", "unit": "s"}, "1970-01-01T00:01:00Z"),
    "uuid": (logical("uuid", "string"), UUID, "string", str(UUID)),
    "items": (
        {"type": "array", "items": ITEM},
        [{"sku": "a", "count": None, "ignored": 1.0}, {"sku": "b", "count": 2, "ignored": 2.0}],
        {"list": {"struct": {"count": "int64", "sku": "string"}}},
        [{"count": None, "sku": "a"}, {"count": 2, "sku": "b"}],
    ),
    "map": (
        {"type": "map", "values": {"type": "array", "items": "Item"}},
        {'a"\\': [], "b": [{"sku": "c", "count": 1, "ignored": 0.5}]},
        "json",
        {'a"\\': [], "b": [{"sku": "c", "count": 1, "ignored": Decimal("0.5")}]},
    ),
}


def test_every_type_is_read_exactly_with_a_schema_file(tailrace, kafka):
    types, values, declared, expected = (
        {name: case[part] for name, case in CASES.items()} for part in range(4)
    )
    schema = record("shop.All", **types)
    text = json.dumps(schema | {"doc": 'see "http://shop/*" \\'}, indent=2)
    (tailrace.folder / "all.avsc").write_text(f'/* A "licence\n*/ {text} // é')
    good = avro(schema, values)
    bad = {
        good[:-3]: "cut off",
        good + b"\0": "1 bytes are left",
        avro(schema, values | {"widened": 1000}): "column `widened`: `1000` is out of range",
    }
    source = {"format": "avro", "schema_file": "all.avsc", "schema": declared}
    rows, errors = decode(tailrace, kafka, [good, *bad, good, None], **source)
    assert rows == [expected, expected, dict.fromkeys(expected)]
    assert_errors(errors, bad)


def test_versions_of_a_schema_are_matched_by_name(tailrace, kafka, registry):
    address, named = record("geo.Address", city="string"), {}
    first = record("Person", id="int", name="string", dropped="bytes")
    second = record("Person", home=["null", "geo.Address"], id="long")
    # Registries hold defaults that do not fit their types.
    lax = second | {"fields": [second["fields"][0], second["fields"][1] | {"default": None}]}
    avro(address, {"city": ""}, named)
    old, new = registry.add(first), registry.add(lax, references={"geo.Address": address})
    ann = old + avro(first, {"id": 1, "name": "ann", "dropped": b"x"})
    bob = new + avro(second, {"home": {"city": "Oslo"}, "id": 2**40}, named)
    bad = {
        b'{"id": 3}': "does not start with a zero byte",
        b"\0\0\0\0\x63\2": "no schema with the id 99",
        registry.add("message M {}", "PROTOBUF") + b"\0": "of the type PROTOBUF",
        registry.add(record("Person", name="string")) + b"\0": "`id`: it is required",
    }
    schema = {
        "id": {"type": "int64", "required": True},
        "name": "string",
        "home": {"struct": {"city": "string"}},
    }
    rows, errors = decode(
        tailrace, kafka, [ann, bob, *bad, ann, bob], registry, format="avro", schema=schema
    )
    people = [(1, "ann", None), (2**40, None, {"city": "Oslo"})]
    assert [tuple(row.values()) for row in rows] == people * 2
    assert_errors(errors, bad)
    assert registry.asked.count("/schemas/ids/1") == 1


def test_more_schemas_than_are_cached_are_asked_for_again(tailrace, kafka, registry):
    records = [registry.add(ID) + avro(ID, {"id": id}) for id in range(1001)]
    records += [records[-1], records[0]]
    rows, _ = decode(tailrace, kafka, records, registry, format="avro", schema={"id": "int64"})
    assert [row["id"] for row in rows] == [*range(1001), 1000, 0]
    assert registry.asked[1000:] == ["/schemas/ids/1001", "/schemas/ids/1"]


def test_an_outage_of_the_registry_makes_no_record_bad(tailrace, kafka, registry, out):
    topic = kafka.topic("encoded")
    known, new = registry.add(ID), registry.add(ID)
    topic.write([known + avro(ID, {"id": 0})])
    spec = decoder(kafka, topic, registry, format="avro", schema={"id": "int64"}, finite=False)
    run = tailrace.start(tailrace.spec(spec), flags=LISTEN)
    run.until(out("events").count, "the first row")

    troubles = {
        "503": (503, {"error_code": 50301}),
        "404": (404, b"<html>a proxy has no route</html>"),
        "not a schema": (200, b"<html>log in</html>"),
    }
    registry.trouble = troubles["503"]
    topic.write([frame + avro(ID, {"id": id}) for id, frame in [(1, known), (2, new), (3, known)]])
    for words, registry.trouble in troubles.items():

        def says_so(words=words):
            jobs = tailrace.status("test", run)["jobs"]
            return any(
                job["reason_code"] == "registry_unavailable"
                and words in job["reason"].split(": ")[-1]
                for job in jobs
            )

        run.until(says_so, f"a reason with {words}")
    run.until(lambda: out("events").count() == 2, "the row whose schema was known")
    registry.trouble = None
    run.until(lambda: out("events").count() == 4, "every row")
    run.stop()
    assert [row["id"] for row in out("events").rows()] == [0, 1, 2, 3]
    assert out("bad").rows() == []


def test_a_wrong_password_or_an_unusable_schema_pauses(tailrace, kafka, registry):
    topic = kafka.topic("encoded")
    topic.write([registry.add(ID) + b"\2", registry.add({"type": "Nowhere"}) + b"\2"])
    registry.login = f"Basic {base64.b64encode(b'me:right').decode()}"
    registry.resource |= {"username": "me", "password": {"env": "PASSWORD"}}
    spec = tailrace.spec(decoder(kafka, topic, registry, format="avro", schema={"id": "int64"}))

    tailrace.env["PASSWORD"] = "hunter2"
    for call in (("validate", "-f", spec, "--connect"), ("run", "-f", spec, "--data-dir", "data")):
        said = tailrace.call(*call, status=1).stderr
        assert "401" in said
        assert "hunter2" not in said
    tailrace.env["PASSWORD"] = "right"
    tailrace.call("validate", "-f", spec, "--connect")
    assert "cannot decode with the registry's schema 2" in tailrace.run(spec, status=1).stderr
    assert written(tailrace, "bad") == []


def test_a_bad_record_is_replayed_from_its_file(tailrace, kafka, registry):
    topic = kafka.topic("encoded")
    topic.write([registry.add(ID) + avro(ID, {"id": 2**40})])
    spec = tailrace.spec(decoder(kafka, topic, registry, format="avro", schema={"id": "int32"}))
    assert tailrace.run(spec).summary.bad == 1
    source = {"type": "file", "path": "bad", "resource": None, "topic": None}
    read = {"replay": True, "source": source | {"schema": {"id": "int64"}}}
    overlay = {"name": "again", "spec": {"computations": {"read": read}}}
    tailrace.run(spec, tailrace.spec(overlay, "replay.yaml"))
    assert written(tailrace, "events") == [{"id": 2**40}]
