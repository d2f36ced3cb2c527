"""Protobuf as protoc and Google's Python library write it."""

import subprocess
import sys
from decimal import Decimal

from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory

from decoding import assert_errors, decode, decoder

MONEY = """syntax = "proto3"; package confluent.type;
message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }"""
ITEM = 'syntax = "proto3"; package shop; message Item { string sku = 1; sint32 count = 2; }'
ORDER = """
syntax = "proto3";
package shop;
import "confluent/type/decimal.proto";
import "google/protobuf/duration.proto";
import "google/protobuf/struct.proto";
import "google/protobuf/timestamp.proto";
import "google/protobuf/wrappers.proto";
import "shop/item.proto";

message Order {
  enum State { NEW = 0; PAID = 1; }
  message Refund { string note = 1; uint64 id = 2; }
  uint64 id = 1;
  State state = 2;
  optional int32 floor = 3;
  repeated Item items = 4;
  map<int32, float> weights = 5;
  google.protobuf.Timestamp placed = 6;
  google.protobuf.Duration took = 7;
  google.protobuf.StringValue note = 8;
  google.protobuf.Struct extra = 9;
  confluent.type.Decimal total = 10;
  oneof payer { string card = 11; bytes token = 12; }
}
message Ping { string id = 1; }
"""
SCHEMA = {
    "id": "uint64",
    "state": "string",
    "floor": "int32",
    "items": {"list": {"struct": {"sku": "string", "count": "int64"}}},
    "weights": "json",
    "placed": "timestamp",
    "took": "decimal(12,9)",
    "note": "string",
    "extra": "json",
    "total": "decimal(12,2)",
    "card": "string",
    "token": "bytes",
}
GIVEN = {
    "id": 2**64 - 1,
    "state": "PAID",
    "floor": 0,
    "items": [{"sku": "a", "count": -2}, {"sku": "", "count": 0}],
    "weights": {"2": 0.1, "10": 1.5},
    "placed": "1969-12-31T23:59:59.123456789Z",
    "took": "-1.000000005s",
    "note": "",
    "extra": {"a": [None, True, {"b": "c"}]},
    "total": {"value": "+y4=", "scale": 2},
    "token": "AP8=",
}
FULL = GIVEN | {
    "weights": {"2": Decimal("0.1"), "10": Decimal("1.5")},
    "placed": "1969-12-31T23:59:59.123456Z",
    "took": Decimal("-1.000000005"),
    "total": Decimal("-12.34"),
    "card": None,
}
EMPTY = dict.fromkeys(SCHEMA) | {"id": 0, "state": "NEW", "items": [], "weights": {}}


def encoder(folder):
    """Writes the schema's files under `folder`, and gives a function that encodes its messages."""
    files = {
        "shop/order.proto": ORDER,
        "shop/item.proto": ITEM,
        "confluent/type/decimal.proto": MONEY,
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    protoc = [sys.executable, "-m", "grpc_tools.protoc", "-I.", "--include_imports", "-oset"]
    subprocess.run([*protoc, "shop/order.proto"], cwd=folder, check=True)
    pool = descriptor_pool.DescriptorPool()
    for file in descriptor_pb2.FileDescriptorSet.FromString((folder / "set").read_bytes()).file:
        pool.Add(file)

    def encode(name, fields):
        message = message_factory.GetMessageClass(pool.FindMessageTypeByName(f"shop.{name}"))()
        return json_format.ParseDict(fields, message).SerializeToString()

    return encode


def test_every_type_is_read_exactly_with_a_schema_file(tailrace, kafka):
    encode = encoder(tailrace.folder / "protos")
    full = encode("Order", GIVEN)
    bad = {
        full[:-1]: "is not a `shop.Order`",
        b"\0\0\0\0\1\0" + full: "`schema_registry`",
        encode("Order", {"total": {"value": "AQ==", "scale": 3}}): "column `total`: `0.001`",
    }
    # A newer producer has a field and a state that the file lacks.
    newer = b"\x10\x07\xf8\x07\x01"
    source = {"schema_file": "protos/shop/order.proto", "message_type": "Order", "schema": SCHEMA}
    rows, errors = decode(tailrace, kafka, [full, *bad, b"", newer], format="protobuf", **source)
    assert rows == [FULL, EMPTY, EMPTY | {"state": "7"}]
    assert list(rows[0]["weights"]) == ["2", "10"]
    assert_errors(errors, bad)


def test_a_record_names_its_message_in_the_registry_s_schema(tailrace, kafka, registry):
    encode = encoder(tailrace.folder / "protos")
    annotated = ORDER.replace(
        "optional int32 floor = 3;",
        'optional int32 floor = 3 [(confluent.field_meta) = {params: [{key: "a", value: "b"}]}];',
    ).replace("package shop;", 'package shop; import "confluent/meta.proto";')
    frame = registry.add(annotated, "PROTOBUF", {"shop/item.proto": ITEM})
    records = [
        frame + b"\0" + encode("Order", GIVEN),
        frame + b"\4\0\0" + encode("Order.Refund", {"id": 5, "note": "torn"}),
        frame + b"\2\2" + encode("Ping", {"id": "6"}),
    ]
    bad = {frame + b"\2\4": "name none of its messages", frame: "name none of its messages"}
    rows, errors = decode(
        tailrace, kafka, [*bad, *records], registry, format="protobuf", schema=SCHEMA
    )
    nulls = dict.fromkeys(SCHEMA)
    assert rows == [FULL, nulls | {"id": 5, "note": "torn"}, nulls | {"id": 6}]
    assert_errors(errors, bad)


def test_a_mistake_in_a_schema_file_is_named(tailrace, kafka):
    topic = kafka.topic("encoded")
    source = {"format": "protobuf", "schema_file": "a.proto", "schema": {"id": "int64"}}
    spec = tailrace.spec(decoder(kafka, topic, None, **source))
    mistakes = {
        None: "there is no such file",
        'syntax = "proto3";\nmessage A { int64 id 1; }': "a.proto:2:",
        'syntax = "proto3";\nimport "gone.proto";': "gone.proto",
        'syntax = "proto3"; message A {} message B {}': "one of its messages, which are [A, B]",
        'syntax = "proto3";': "it defines no message",
        "message A {" * 10_000: "nested over",
    }
    for text, words in mistakes.items():
        if text:
            (tailrace.folder / "a.proto").write_text(text)
        assert words in tailrace.call("validate", "-f", spec, "--connect", status=1).stderr
