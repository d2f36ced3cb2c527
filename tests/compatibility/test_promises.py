"""`proto/` and the spec's schema change only compatibly."""

import json
import os
import shutil
from pathlib import Path

import pytest

import promises

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
SCHEMA = ROOT / "specs/pipeline.schema.json"
NOW = {
    "protos": lambda: promises.of_protos(ROOT / "proto"),
    "spec": lambda: promises.of_schema(json.loads(SCHEMA.read_text())),
}


@pytest.mark.parametrize("name", NOW)
def test_what_was_promised_holds(name):
    file, now = HERE / f"{name}.tsv", NOW[name]()
    assert list(promises.broken(promises.read(file), now)) == []
    if os.environ.get("UPDATE_PROMISES"):
        promises.write(file, now)
    is_recorded = promises.read(file) == now
    assert is_recorded, "the change is compatible: record it by running with UPDATE_PROMISES=1"


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("uint64 frontier = 4;", "uint64 frontier = 5;", "has lost 4 uint64 frontier"),
        ("sint64 event = 1;", "int64 event = 1;", "has lost 1 sint64 event"),
        ("uint32 space = 1;", "uint32 space = 1; bool more = 9;", None),
    ],
)
def test_a_changed_proto_is_judged(old, new, complaint, tmp_path):
    shutil.copytree(ROOT / "proto/tailrace", tmp_path / "tailrace")
    file = tmp_path / "tailrace/v1/epoch.proto"
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))
    found = list(promises.broken(NOW["protos"](), promises.of_protos(tmp_path)))
    assert [line.partition(" ")[2] for line in found] == [complaint] * bool(complaint)


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        (lambda window: window["properties"].pop("gap"), "window.gap is gone"),
        (lambda window: window.update(required=["size"]), "window now demands has size"),
        (lambda window: window["properties"].update(offset={"type": "string"}), None),
    ],
)
def test_a_changed_schema_is_judged(change, complaint):
    schema = json.loads(SCHEMA.read_text())
    change(schema["definitions"]["Window"])
    found = list(promises.broken(NOW["spec"](), promises.of_schema(schema)))
    assert found == [f"pipeline.spec.computations.*.{complaint}"] * bool(complaint)
