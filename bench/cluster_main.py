"""Measures a cluster against a bar. Exits 1 if a figure misses it."""

import argparse
import sys
import tempfile
from pathlib import Path

from bars import (
    Bar,
    crash,
    failover,
    idle,
    latency,
    recovery,
    rolling,
    scaling,
    spill,
    stall,
    table,
    throttler,
)
from checkout import release_binary
from console import existing, prepare
from failure import RunFailed

BARS: dict[str, Bar] = {
    "latency": latency,
    "scaling": scaling,
    "idle": idle,
    "failover": failover,
    "throttler": throttler,
    "stall": stall,
    "rolling": rolling,
    "crash": crash,
    "table": table,
    "spill": spill,
    "recovery": recovery,
}
VERDICTS = {True: "pass", False: "FAIL", None: "peer"}


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/cluster", description=__doc__)
    commands = parser.add_subparsers(dest="bar", required=True)
    for name, bar in BARS.items():
        command = commands.add_parser(name, help=bar.__doc__, description=bar.__doc__)
        command.add_argument("--binary", type=existing, help="use it instead of building one")
        bar.add_options(command)
    return parser.parse_args()


def main() -> None:
    options = arguments()
    prepare()
    binary = options.binary or release_binary()
    with tempfile.TemporaryDirectory(prefix="tailrace-bench-") as scratch:
        try:
            figures = BARS[options.bar].measure(binary, Path(scratch), options)
        except RunFailed as failure:
            sys.exit(f"{options.bar} failed: {failure}")
    for figure in figures:
        print(f"{VERDICTS[figure.passed]}  {figure.text}".replace("\n", "\n      "))
    sys.exit(any(figure.passed is False for figure in figures))


if __name__ == "__main__":
    main()
