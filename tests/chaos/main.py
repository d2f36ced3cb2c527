"""Runs a pipeline on real processes through seeded faults, and checks its output and progress.

It needs Linux, and tests/e2e on PYTHONPATH. `make chaos` runs it, and docs/testing.md describes it.
"""

import argparse
import os
import random
import shutil
import signal
import sys
import tempfile
import time
import traceback
from pathlib import Path

import report
import schedule
from checker import Violation
from trial import Trial


def positive(text):
    if int(text) < 1:
        raise argparse.ArgumentTypeError("it must be at least 1")
    return int(text)


def program(text):
    if not (found := shutil.which(text)):
        raise argparse.ArgumentTypeError(f"{text} is not a program: give a built `tailrace`")
    return Path(found).resolve()


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--binary", type=program, default="tailrace", help="default: the `tailrace` on PATH")
    add("--seed", type=int, default=random.randrange(10**6), help="default: a random one")
    add("--faults", type=positive, default=500, help="default: %(default)s")
    add("--rate", type=positive, default=200, help="bids a second (default: %(default)s)")
    add(
        "--catch-up",
        type=positive,
        default=60,
        metavar="SECONDS",
        help="how long output may take to catch up after a round of faults (default: %(default)s)",
    )
    add("--keep", action="store_true", help="keep the logs and data of a run that passes")
    return parser.parse_args()


def main():
    options = parse_options()
    rounds = schedule.rounds(options.seed, options.faults)
    folder = Path(tempfile.mkdtemp(prefix="tailrace-chaos-"))
    # Under root, PostgreSQL runs as another user, who must be able to reach its folder.
    os.chmod(folder, 0o711)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    print(f"Seed {options.seed}, {options.faults} faults, in {folder}", flush=True)

    trial, began = Trial(options, folder), time.monotonic()
    try:
        trial.run(rounds)
        status, result = 0, "no violation"
    except Violation as violation:
        status, result = 1, f"VIOLATION, {violation}"
    except KeyboardInterrupt:
        status, result = 130, "interrupted"
    except Exception:
        # A command or a start failed. The logs say whether Tailrace or the machine is at fault.
        status, result = 1, f"FAILED\n{traceback.format_exc()}"

    if status == 1:
        print(f"\n{report.schedule(rounds[: len(trial.catch_ups) + 1])}")
    print(f"\n{report.fault_table(trial.faults)}\n")
    print(report.summary(trial, time.monotonic() - began))
    print(f"Seed {options.seed}: {result}")
    if status or options.keep:
        print(f"The logs and data are in {folder}")
    else:
        shutil.rmtree(folder)
    return status


if __name__ == "__main__":
    sys.exit(main())
