"""Reads a topic of encoded records to its end."""

import base64
import io
import json
from decimal import Decimal

import fastavro

from pipelines import kafka_reader, pipeline


def avro(schema, record, named=None):
    out = io.BytesIO()
    fastavro.schemaless_writer(out, fastavro.parse_schema(schema, named), record)
    return out.getvalue()


def record(name, /, **fields):
    """An Avro schema."""
    fields = [{"name": field, "type": kind} for field, kind in fields.items()]
    return {"type": "record", "name": name, "fields": fields}


def decoder(kafka, topic, registry, **source):
    """A pipeline that writes the streams `events` and `bad`."""
    if registry:
        source["schema_registry"] = "registry"
    read = kafka_reader(topic, {"finite": True} | source, on_error={"to": "bad"})
    document = pipeline({"read": read}, ["events", "bad"], kafka=kafka)
    if registry:
        document["spec"]["resources"]["registry"] = registry.resource
    return document


def decode(tailrace, kafka, records, registry=None, **source):
    """The rows, with exact numbers, and each bad record's error by its bytes."""
    topic = kafka.topic("encoded")
    topic.write(records)
    tailrace.run(tailrace.spec(decoder(kafka, topic, registry, **source)))
    bad = written(tailrace, "bad")
    return written(tailrace, "events"), {base64.b64decode(r["raw"]): r["error"] for r in bad}


def written(tailrace, stream):
    files = sorted((tailrace.folder / stream).glob("*.jsonl"))
    lines = [line for file in files for line in file.read_bytes().splitlines()]
    return [json.loads(line, parse_float=Decimal) for line in lines]


def assert_errors(found, expected):
    assert list(found) == list(expected)
    for raw, words in expected.items():
        assert words in found[raw]
