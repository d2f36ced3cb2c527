"""A table's changes, as Debezium's PostgreSQL connector would put them on a topic."""

import base64
import json
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

from decoding import avro, record
from topics import TIMEOUT

UNCHANGED = "__debezium_unavailable_value"
ENCODINGS = ["json with schema", "json", "avro"]
# By column: its type in Kafka Connect, the name of what that stands for, and its type in a spec.
COLUMNS = {
    "id": ("int64", None, {"type": "int64", "required": True}),
    "name": ("string", None, {"type": "string", "required": True}),
    "price": ("bytes", "org.apache.kafka.connect.data.Decimal", "decimal(20,2)"),
    "rate": ("struct", "io.debezium.data.VariableScaleDecimal", "decimal(20,6)"),
    "born": ("int32", "io.debezium.time.Date", "date"),
    "seen": ("int64", "io.debezium.time.MicroTimestamp", "timestamp"),
    "paid": ("string", "io.debezium.time.ZonedTimestamp", "timestamp"),
    "story": ("string", None, "string"),
    "photo": ("bytes", None, "bytes"),
    "traits": ("string", "io.debezium.data.Json", "json"),
    "tags": ("array", None, {"list": "string"}),
    "scores": ("array", None, {"list": "int32"}),
}
ITEMS = {"tags": "string", "scores": "int32"}
# What stands for a large value that an update has left alone.
PLACEHOLDERS = {
    "story": UNCHANGED,
    "photo": UNCHANGED.encode(),
    "traits": UNCHANGED,
    "tags": [UNCHANGED],
    "scores": list(UNCHANGED.encode()),
}
SCHEMA = {name: declared for name, (_, _, declared) in COLUMNS.items()}


def person(id, **changed):
    return {
        "id": id,
        "name": f"n'{id}",
        "price": Decimal("-123456789012345678.91") + id,
        "rate": Decimal("0.125"),
        "born": date(1965, 3, 1) + timedelta(id),
        "seen": datetime(2024, 1, 31, 9, 30, 0, 123456, UTC),
        "paid": datetime(2024, 2, 29, 23, 59, 59, 1, UTC),
        "story": f"story {id}",
        "photo": b"\0\xff",
        "traits": {"tall": [id, None]},
        "tags": [f"t{id}"],
        "scores": [id, 95],
    } | changed


def _unscaled(number, scale):
    whole = int(number.scaleb(scale))
    return whole.to_bytes(whole.bit_length() // 8 + 1, "big", signed=True)


def _rate(rate):
    scale = -rate.as_tuple().exponent
    return {"scale": scale, "value": _unscaled(rate, scale)}


_WRITERS = {
    "price": lambda price: _unscaled(price, 2),
    "rate": _rate,
    "born": lambda day: (day - date(1970, 1, 1)).days,
    "seen": lambda time: (time - datetime(1970, 1, 1, tzinfo=UTC)) // timedelta(microseconds=1),
    "paid": lambda time: time.isoformat().replace("+00:00", "Z"),
    "traits": json.dumps,
}


def _written(row):
    def value(name, held):
        if held == UNCHANGED:
            return PLACEHOLDERS[name]
        return _WRITERS[name](held) if name in _WRITERS and held is not None else held

    return row and {name: value(name, row.get(name)) for name in COLUMNS}


def _connect_field(field, kind, name=None):
    described = {"type": kind, "optional": True, "field": field} | ({"name": name} if name else {})
    if field == "price":
        described["parameters"] = {"scale": "2", "connect.decimal.precision": "20"}
    if field == "rate":
        described["fields"] = [_connect_field("scale", "int32"), _connect_field("value", "bytes")]
    if kind == "array":
        described["items"] = {"type": ITEMS[field]}
    return described


def _avro_type(field, kind, name):
    if field == "rate":
        return ["null", record(name, scale="int", value="bytes")]
    names = {"int32": "int", "int64": "long"}
    described = {"type": names.get(kind, kind)}
    if kind == "array":
        described["items"] = names.get(ITEMS[field], ITEMS[field])
    if field == "price":
        described |= {"logicalType": "decimal", "precision": 20, "scale": 2}
    return ["null", described | ({"connect.name": name} if name else {})]


_FIELDS = [_connect_field(field, kind, name) for field, (kind, name, _) in COLUMNS.items()]
_IMAGES = [_connect_field(image, "struct") | {"fields": _FIELDS} for image in ("before", "after")]
_CONNECT_KEY = {"type": "struct", "fields": _FIELDS[:1]}
_CONNECT_VALUE = {"type": "struct", "fields": [*_IMAGES, _connect_field("op", "string")]}
_ROW = record("Value", **{f: _avro_type(f, kind, name) for f, (kind, name, _) in COLUMNS.items()})
_AVRO_KEY = record("shop.people.Key", id="long")
_AVRO_VALUE = record(
    "shop.people.Envelope",
    before=["null", _ROW],
    after=["null", "Value"],
    source=record("Source", lsn="long"),
    op="string",
)


class Changes:
    def __init__(self, kafka, topic, registry, encoding):
        self._producer, self._topic, self._encoding = kafka.producer(), topic, encoding
        self._frames = [registry.add(_AVRO_KEY), registry.add(_AVRO_VALUE)]
        self.source = {"envelope": "debezium", "schema": SCHEMA}
        if encoding == "avro":
            self.source |= {"format": "avro", "schema_registry": "registry"}

    def write(self, op, row):
        """A delete carries only the key."""
        before, after = ({"id": row["id"]}, None) if op == "d" else (None, row)
        event = {
            "before": _written(before),
            "after": _written(after),
            "source": {"lsn": 1},
            "op": op,
        }
        self._send(row, self._encode(event, _CONNECT_VALUE, _AVRO_VALUE, self._frames[1]))

    def tombstone(self, row):
        self._send(row, None)

    def flush(self):
        assert self._producer.flush(TIMEOUT) == 0

    def _send(self, row, value):
        key = self._encode({"id": row["id"]}, _CONNECT_KEY, _AVRO_KEY, self._frames[0])
        self._producer.produce(self._topic.name, value, key)

    def _encode(self, payload, connect_schema, avro_schema, frame):
        if self._encoding == "avro":
            return frame + avro(avro_schema, payload)
        if self._encoding == "json with schema":
            payload = {"schema": connect_schema, "payload": payload}
        return json.dumps(payload, default=lambda blob: base64.b64encode(blob).decode())
