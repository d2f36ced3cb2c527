"""Runs jobs on Tailrace and on its peers, checks their results, and compares their costs."""

import argparse
import dataclasses
import os
import sys
import tempfile
from pathlib import Path

import broker
from arena import Arena
from checkout import release_binary
from console import existing, positive, prepare
from contests import CONTESTS, ON_BIDS, Contest
from engines import Engine
from engines.flink import Flink
from engines.streams import Streams
from failure import RunFailed
from plots import plotter
from report import Rounds, plotted, report


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="bench/run",
        description=__doc__,
        epilog="\n".join(map(describe, CONTESTS)),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    on_bids = [contest.workload.name for contest in ON_BIDS]
    add("--workload", nargs="+", choices=CONTESTS, default=on_bids, help="default: the first five")
    add("--rounds", type=positive, default=1, help="of every engine in turn; default: %(default)s")
    add("--events", type=positive)
    add("--peer-events", type=positive, help="for the peers; at most --events")
    add("--keys", type=positive)
    add("--windows", type=positive, default=2, help="minutes of bids; default: %(default)s")
    add("--engines", nargs="+", metavar="ENGINE")
    add("--heap", help="for Flink and Kafka Streams, such as 2g")
    add("--binary", type=existing, help="a tailrace binary to use instead of building one")
    add("--overlay", type=existing, action="append", default=[], help="a further -f for Tailrace")
    add("--plot", type=Path, help="an SVG file to write")
    options = parser.parse_args()

    for workload in options.workload:
        known = [*CONTESTS[workload].ours, *CONTESTS[workload].peers]
        for name in set(options.engines or []) - set(known):
            parser.error(f"{workload} has no engine {name}: choose from {' '.join(known)}")
    return options


def describe(name: str) -> str:
    contest = CONTESTS[name]
    others = [
        engine for engine in (*contest.ours, *contest.peers) if engine not in contest.defaults
    ]
    fewer = f"--peer-events {contest.peer_events} " if contest.peer_events else ""
    return (
        f"{name}:\n"
        f"  defaults: --events {contest.workload.default_events} {fewer}"
        f"--keys {contest.workload.default_keys} --engines {' '.join(contest.defaults)}\n"
        f"  other engines: {' '.join(others)}"
    )


def engine(contest: Contest, name: str, options: argparse.Namespace) -> Engine:
    if name in contest.ours:
        options.binary = options.binary or release_binary()
        return contest.ours[name](options.binary, options.overlay)
    peer = contest.peers[name]
    if options.heap and isinstance(peer, Flink | Streams):
        return dataclasses.replace(peer, heap=options.heap)
    return peer


def hold(contest: Contest, arena: Arena, options: argparse.Namespace) -> Rounds:
    events = options.events or contest.workload.default_events
    keys = options.keys or contest.workload.default_keys
    peer_events = min(options.peer_events or contest.peer_events or events, events)
    workloads = {n: contest.workload(n, keys, options.windows) for n in {events, peer_events}}
    warm_up = None
    if fewer := contest.warm_up:
        warm_up = contest.workload(-(-events // fewer), -(-keys // fewer), options.windows)

    engines = {name: engine(contest, name, options) for name in options.engines or contest.defaults}
    rounds: Rounds = {name: [] for name in engines}
    for name in [*engines] * options.rounds:
        given = (workloads[peer_events], warm_up) if name in contest.peers else (workloads[events],)
        try:
            rounds[name].append(arena.run(name, engines[name], *given))
        except RunFailed as failure:
            sys.exit(f"{name} failed: {failure}")

    size, cores = workloads[events].mean_message_size(), len(os.sched_getaffinity(0))
    print(f"\n{contest.workload.name}: events of {size:.0f} bytes, {keys:,} keys, {cores} cores\n")
    print(report(contest, rounds), flush=True)
    return rounds


def main() -> None:
    options = arguments()
    prepare()
    draw = plotter("costs", options.plot)
    with (
        tempfile.TemporaryDirectory(prefix="tailrace-bench-") as scratch,
        broker.started(Path(scratch, "kafka")) as kafka,
    ):
        arena = Arena(kafka, Path(scratch))
        draw({name: plotted(hold(CONTESTS[name], arena, options)) for name in options.workload})


if __name__ == "__main__":
    main()
