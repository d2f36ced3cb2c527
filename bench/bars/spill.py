"""Exactness and peak memory with far more state, or timers, than memory, through crashes."""

import random
import sys
import time
from argparse import ArgumentParser, Namespace
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import duckdb

import beyond
from bars import MIB, SPILLING_OVERHEAD_MIB, Figure
from beyond import Runs
from checkout import ROOT
from console import positive, say
from failure import RunFailed

# Each key comes `$passes` times. Nothing is due until the input ends.
INPUT = """
    SELECT
        (i * 7919 + i // $keys) % $keys AS key,
        i AS value,
        if($notes, repeat(md5(i::VARCHAR), 16), NULL) AS note,
        epoch_ms(1735689600000 + i) AS ts
    FROM range($keys * $passes) AS events(i)
"""
SDK = f"PYTHONPATH={ROOT / 'companion-sdk/python/src'}"
COMPANION = ["env", SDK, sys.executable, str(Path(beyond.__file__).with_name("companion.py"))]
CASES: dict[str, dict[str, Any]] = {
    "state": {
        "input": {"keys": 2_700_000, "passes": 2, "notes": True},
        "keep": {
            "window": {"size": "1d"},
            "aggregate": {"value": "sum(value)", "note": "max(note)"},
        },
        "spec": {},
        "columns": "key, value, note",
        "answer": "SELECT key, sum(value), max(note) FROM 'in.parquet' GROUP BY key",
    },
    "timers": {
        "input": {"keys": 10_000_000, "passes": 1, "notes": False},
        "keep": {"function": {"resource": "py", "name": "remind"}},
        "spec": {
            "resources": {"py": {"type": "companion", "command": COMPANION}},
            "streams": {"out": {"schema": {"key": "int64", "value": "int64"}}},
        },
        "columns": "key, value",
        "answer": "SELECT key, value FROM 'in.parquet'",
    },
}


def add_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--cases", nargs="+", choices=CASES, default=list(CASES))
    add("--keys", type=positive, help="default: enough for the bar")
    add("--memory", type=positive, default=128, help="in MiB; default: %(default)s")
    add("--life", type=positive, default=30, help="about so many seconds; default: %(default)s")


def measure(binary: Path, scratch: Path, options: Namespace) -> list[Figure]:
    return [figure for name in options.cases for figure in run(name, binary, scratch, options)]


def run(name: str, binary: Path, scratch: Path, options: Namespace) -> list[Figure]:
    case, folder, db = CASES[name], scratch / name, duckdb.connect()
    keys = options.keys or case["input"]["keys"]
    folder.mkdir()
    db.execute("SET file_search_path = ?", [str(folder)])
    events = db.sql(INPUT, params=case["input"] | {"keys": keys})
    events.write_parquet(str(folder / "in.parquet"), row_group_size=8192)

    say(f"Running `{name}`")
    runs, kills, began = Runs(binary, folder, document(case), options.memory), 0, time.monotonic()
    with ExitStack() as stack:
        stack.callback(runs.kill)
        while True:
            runs.start()
            runs.watch(options.life * random.uniform(0.5, 1.5))
            if runs.has_completed():
                break
            runs.kill()
            kills += 1
    seconds = time.monotonic() - began

    say("Checking its output")
    actual, answer = f"SELECT {case['columns']} FROM 'out/[!.]*.parquet'", case["answer"]
    for what, have, lack in [("missing", answer, actual), ("unexpected", actual, answer)]:
        [(count,)] = db.sql(f"SELECT count(*) FROM (({have}) EXCEPT ALL ({lack}))").fetchall()
        if count:
            raise RunFailed(f"{count:,} rows are {what}")
    [(payload,)] = db.sql(f"SELECT sum(strlen(#3)) FROM (SELECT *, '' FROM ({answer}))").fetchall()
    state = (
        f", whose text alone is {payload / MIB / options.memory:.1f} times the budget"
        if payload
        else ""
    )
    return [
        Figure(
            f"{name}: {keys:,} keys{state}, exact through {kills} kills in {seconds:.0f} s",
            kills > 0,
        ),
        Figure(
            f"{name}: peak RSS {runs.peak_mib:.0f} MiB "
            f"(at most {options.memory} + {SPILLING_OVERHEAD_MIB})",
            runs.peak_mib <= options.memory + SPILLING_OVERHEAD_MIB,
        ),
    ]


def document(case: dict[str, Any]) -> dict[str, Any]:
    schema = {"key": "int64", "value": "int64", "note": "string", "ts": "timestamp"}
    read = {
        "source": {"type": "file", "path": "in.parquet", "format": "parquet", "schema": schema},
        "event_time": {"column": "ts", "out_of_orderness": "1s"},
        "output": "events",
    }
    keep = {"input": "events", "group_by": ["key"], "output": "out"} | case["keep"]
    sink = {"type": "file", "input": "out", "path": "out", "format": "parquet"}
    spec = {"computations": {"read": read, "keep": keep}, "sinks": {"save": sink}}
    return {"name": "spill", "spec": spec | case["spec"]}
