"""How the time from `kill -9` to output grows with the state, under one memory budget."""

import json
import random
import statistics
import time
from argparse import ArgumentParser, Namespace
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from typing import Any

import duckdb

from bars import Figure
from beyond import Runs
from console import positive, say
from failure import RunFailed

GROWTH = 10
# Only these keys' counts are written. There are enough for every partition to have some.
WATCHED = 64


def add_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--keys",
        type=positive,
        default=2_000_000,
        help="and ten times as many; default: %(default)s",
    )
    add("--memory", type=positive, default=256, help="in MiB; default: %(default)s")
    add("--kills", type=positive, default=9, help="default: %(default)s")


def measure(binary: Path, scratch: Path, options: Namespace) -> list[Figure]:
    figures, medians = [], []
    for keys in (options.keys, options.keys * GROWTH):
        times, table = recoveries(binary, scratch / str(keys), keys, options)
        medians.append(statistics.median(times))
        spread = f"median {medians[-1]:.2f} s, from {min(times):.2f} to {max(times):.2f}"
        figures.append(Figure(f"{keys:,} keys, {table:,.0f} MiB of tables: {spread}", None))
    ratio = medians[1] / medians[0]
    return [*figures, Figure(f"it takes {ratio:.2f} times as long (less than 2)", ratio < 2)]


def recoveries(
    binary: Path, folder: Path, keys: int, options: Namespace
) -> tuple[list[float], float]:
    folder.mkdir()
    file, rounds, times = folder / "in.csv", count(2), []
    duckdb.connect().sql(f"SELECT range AS key FROM range({keys})").write_csv(str(file))
    runs = Runs(binary, folder, document(), options.memory)

    def ask(others: int) -> int:
        """Adds events of stored keys, then of the watched ones, and gives the count those reach."""
        drawn = (random.randrange(WATCHED, keys) for _ in range(others))
        with file.open("a") as lines:
            lines.writelines(f"{key}\n" for key in (*drawn, *range(WATCHED)))
        return next(rounds)

    def await_counts(n: int) -> None:
        def have_come() -> bool:
            texts = (path.read_text() for path in (folder / "out").glob("[!.]*.jsonl"))
            counts = [json.loads(line)["n"] for text in texts for line in text.splitlines()]
            if max(counts, default=0) > n:
                raise RunFailed("an event was counted twice")
            return counts.count(n) == WATCHED

        runs.until(have_come, "the counts")

    say(f"Storing {keys:,} keys")
    with ExitStack() as stack:
        stack.callback(runs.kill)
        runs.start()
        await_counts(ask(0))
        for _ in range(options.kills):
            # So that kills find memory, and the log, at every degree of fullness.
            await_counts(ask(random.randrange(options.keys // 4)))
            began = time.monotonic()
            runs.kill()
            n = ask(1000)
            runs.start()
            await_counts(n)
            times.append(time.monotonic() - began)
    return times, runs.table_mib()


def document() -> dict[str, Any]:
    source = {"type": "file", "path": "in.csv", "format": "csv", "finite": False}
    computations = {
        "read": {"source": source | {"schema": {"key": "int64"}}, "output": "events"},
        "count": {
            "input": "events",
            "group_by": ["key"],
            "aggregate": {"n": "count(*)"},
            "output": "counts",
        },
        "watch": {"input": "counts", "where": f"key < {WATCHED}", "output": "watched"},
    }
    sinks = {"save": {"type": "file", "input": "watched", "path": "out", "format": "json"}}
    return {
        "name": "recovery",
        "spec": {"computations": computations, "sinks": sinks},
        "dynamic_spec": {"sinks": {"save": {"max_batch_interval": "10ms"}}},
    }
