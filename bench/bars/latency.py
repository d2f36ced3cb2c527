"""The latency of a steady load, beside Flink and Kafka Streams."""

import statistics
import tempfile
import time
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import psutil

from bars import Figure
from broker import Broker
from console import positive, say
from engines.streams import IN_MEMORY
from uptime import flink, load, pipeline, streams

BAR_MS = (50, 250)
# The first has one job for each computation, as each peer has one thread.
OURS = {"tailrace": pipeline.SPEC.with_name("single.yaml"), "tailrace-defaults": None}
PEERS = ("streams-in-memory", "streams-rocksdb", "flink-heap", "flink-rocksdb")


class Round(NamedTuple):
    median_ms: float
    p99_ms: float
    busy_percent: float


def engine(text: str) -> str:
    name, _, interval = text.partition("@")
    if text not in OURS and not (name in PEERS and interval.isdecimal()):
        raise ArgumentTypeError(
            f"write {' or '.join(OURS)}, or one of {', '.join(PEERS)} with @MILLISECONDS"
        )
    return text


def add_options(parser: ArgumentParser) -> None:
    load.add_options(parser)
    pipeline.add_options(parser)
    add = parser.add_argument
    add("--seconds", type=positive, default=20, help="of each round; default: %(default)s")
    add("--rounds", type=positive, default=3, help="default: %(default)s")
    add(
        "--engines",
        nargs="+",
        type=engine,
        default=[*OURS, "streams-in-memory@10", "flink-rocksdb@500"],
        help="a peer's number is its commit interval in milliseconds; default: %(default)s",
    )
    parser.set_defaults(warm_up=40)


def measure(binary: Path, scratch: Path, options: Namespace) -> list[Figure]:
    runs = {name: run(name, binary, scratch, options) for name in options.engines}
    middle = {
        name: Round(*map(statistics.median, zip(*rounds, strict=True)))
        for name, rounds in runs.items()
    }
    figures = []
    for name, (median, p99, busy) in middle.items():
        medians, p99s, _ = zip(*runs[name], strict=True)
        text = (
            f"{name}: median {median:,.0f} ms ({min(medians):,.0f} to {max(medians):,.0f}), "
            f"p99 {p99:,.0f} ms ({min(p99s):,.0f} to {max(p99s):,.0f}), machine {busy:.0f}% busy"
        )
        if name != "tailrace":
            figures.append(Figure(text, None))
            continue
        limits = [BAR_MS, *(other[:2] for peer, other in middle.items() if peer not in OURS)]
        passed = all(median <= most[0] and p99 <= most[1] for most in limits)
        figures.append(Figure(f"{text} (at most {BAR_MS[0]}, {BAR_MS[1]} and the peers')", passed))
    return figures


def run(name: str, binary: Path, scratch: Path, options: Namespace) -> list[Round]:
    say(f"Starting {name}")
    folder, spans = Path(tempfile.mkdtemp(dir=scratch)), []
    with ExitStack() as stack:
        kafka = stack.enter_context(load.topics(folder))
        settle = start(name, stack, kafka, folder, binary, options.overlay)
        steady = stack.enter_context(load.running(kafka, folder, options, settle))
        for _ in range(options.rounds):
            began, busy = time.monotonic(), psutil.cpu_percent(options.seconds)
            spans.append((began, time.monotonic(), busy))
        latencies = steady.finish()
    rounds = []
    for began, ended, busy in spans:
        median, p99, *_ = latencies.summary(began, ended, 0).percentiles
        rounds.append(Round(median * 1000, p99 * 1000, busy))
    return rounds


def start(
    name: str, stack: ExitStack, kafka: Broker, folder: Path, binary: Path, overlay: Path | None
) -> Callable[[], object]:
    """Gives what waits until the engine has settled."""
    kind, _, interval = name.partition("@")
    if kind in OURS:
        ours = pipeline.started(binary, kafka, folder, OURS[kind], overlay, redundant=False)
        return stack.enter_context(ours).settle
    if kind.startswith("flink"):
        stack.enter_context(flink.started(kafka, folder, int(interval), kind == "flink-heap"))
        return lambda: None
    settings = {"commit.interval.ms": interval, "poll.ms": interval, "num.standby.replicas": "0"}
    variant = streams.Variant(settings | (IN_MEMORY if kind == "streams-in-memory" else {}))
    return stack.enter_context(streams.started(variant, kafka, folder, count=1)).settle
