"""Pipelines that call the functions of companion.py."""

import json
import sys
from collections import Counter
from pathlib import Path

from driver import CHECKOUT
from pipelines import EVENTS, event, file_reader, pipeline

COMMAND = [sys.executable, str(Path(__file__).with_name("companion.py"))]
SDK = str(CHECKOUT / "companion-sdk/python/src")
INPUT = EVENTS | {"act": "string", "text": "string"}
OUTPUT = {"k": "int64", "v": "int64", "n": "int64", "text": "string"}
KEYS = 7


def messages(values, acts=None):
    """`acts` are by value."""
    return [event(v % KEYS, v, v) | {"act": (acts or {}).get(v), "text": ""} for v in values]


def counted(values):
    """The k, v and n that `count` gives for `messages(values)`."""
    seen, rows = Counter(), []
    for v in values:
        seen[v % KEYS] += 1
        rows.append((v % KEYS, v, seen[v % KEYS]))
    return sorted(rows)


def call(name, *, swift=False, function=None, **fields):
    kind = {"swift": True} if swift else {"group_by": ["k"]}
    named = {"resource": "py", "name": name} | (function or {})
    return {"input": "events", "function": named, "output": "out"} | kind | fields


class Functions:
    """The input is in.jsonl, and each stream that is written goes to the folder of its name."""

    def __init__(self, tailrace):
        self._folder = tailrace.folder
        tailrace.env["PYTHONPATH"] = SDK

    def append(self, rows):
        with (self._folder / "in.jsonl").open("a") as file:
            file.write("".join(json.dumps(row) + "\n" for row in rows))

    def spec(self, computations, streams=("out",), *, finite=True, read=None, py=None, **tuning):
        reader = file_reader(str(self._folder / "in.jsonl"), INPUT, **(read or {}))
        reader["source"]["finite"] = finite
        document = pipeline({"read": reader} | computations, streams, tuning=tuning)
        spec = document["spec"]
        spec["resources"] = {"py": {"type": "companion"} | (py or {"command": COMMAND})}
        made = [c["output"] for c in computations.values() if "function" in c]
        spec["streams"] = {stream: {"schema": dict(OUTPUT)} for stream in made}
        for sink in spec["sinks"].values():
            sink["path"] = str(self._folder / sink["path"])
        return document

    def notes(self, name):
        file = self._folder / name
        return [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False
