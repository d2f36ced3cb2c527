"""Latency through a rolling restart of every server, beside Kafka Streams."""

import time
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, TypeVar

import psutil

from bars import Figure
from broker import Broker
from console import positive, say
from plots import plotter
from uptime import load, pipeline, streams
from uptime.latencies import PERCENTILES, Summary

BAR_SECONDS = 1
BAR_SHARE = 0.9999
CALM_SECONDS = 5
PLOT_STEP = 0.25


class Named(Protocol):
    name: str


S = TypeVar("S", bound=Named)


class Engine(Protocol[S]):
    def in_turn(self) -> Sequence[S]: ...

    def restart(self, server: S) -> None: ...

    def settle(self) -> object: ...


@dataclass(frozen=True)
class Roll:
    summary: Summary
    seconds: float
    busy_percent: float
    restarts: list[tuple[str, float, float]]
    """Each server, when it was signalled, and when the engine had settled."""
    series: list[tuple[float, float, float]]

    @property
    def share(self) -> float:
        return 1 - self.summary.late / self.summary.inputs

    @property
    def headline(self) -> str:
        late, inputs = self.summary.late, self.summary.inputs
        return f"{self.share:.4%} within {BAR_SECONDS} s, {late:,} of {inputs:,} later"


def add_options(parser: ArgumentParser) -> None:
    load.add_options(parser)
    pipeline.add_options(parser)
    add = parser.add_argument
    add("--seconds", type=positive, default=90, help="the least to measure; default: %(default)s")
    add(
        "--engines",
        nargs="+",
        choices=["tailrace", *streams.VARIANTS],
        default=["tailrace", "streams"],
        help="default: tailrace streams",
    )
    add("--plot", type=Path, help="an SVG file to write")


def measure(binary: Path, scratch: Path, options: Namespace) -> list[Figure]:
    draw = plotter("latency", options.plot)
    rolls = {}
    for name in dict.fromkeys(options.engines):
        say(f"Starting {name}")
        (folder := scratch / name).mkdir()
        with load.topics(folder) as kafka:
            if name == "tailrace":
                with pipeline.started(binary, kafka, folder, options.overlay) as ours:
                    rolls[name] = roll(ours, kafka, folder, options)
            else:
                with streams.started(streams.VARIANTS[name], kafka, folder) as peer:
                    rolls[name] = roll(peer, kafka, folder, options)
        say(f"{name}: {rolls[name].headline}")
    draw(plotted(rolls))
    return [figure(name, result) for name, result in rolls.items()]


def roll(engine: Engine[S], kafka: Broker, folder: Path, options: Namespace) -> Roll:
    with load.running(kafka, folder, options, engine.settle) as steady:
        psutil.cpu_percent()
        start = time.monotonic()
        time.sleep(CALM_SECONDS)
        restarts = []
        for server in engine.in_turn():
            began = time.monotonic()
            engine.restart(server)
            engine.settle()
            settled = time.monotonic()
            say(f"{server.name}: restarted and settled in {settled - began:.1f} s")
            restarts.append((server.name, began - start, settled - start))
            time.sleep(CALM_SECONDS)
        # Work moves back to the restarted servers only after a delay, and that counts too.
        time.sleep(max(0, start + options.seconds - time.monotonic()))
        end, busy = time.monotonic(), psutil.cpu_percent()
        latencies = steady.finish()
    summary = latencies.summary(start, end, BAR_SECONDS)
    return Roll(summary, end - start, busy, restarts, latencies.series(start, end, PLOT_STEP))


def figure(name: str, result: Roll) -> Figure:
    summary, ours = result.summary, name == "tailrace"
    percentiles = ", ".join(
        f"p{percentile} {seconds * 1000:,.0f}"
        for percentile, seconds in zip(PERCENTILES, summary.percentiles, strict=True)
    )
    lines = [
        f"{name}: {result.headline}" + (f" (at least {BAR_SHARE:.2%})" if ours else ""),
        f"in ms: {percentiles}, worst {summary.worst * 1000:,.0f}",
        f"over {result.seconds:.0f} s, the machine was {result.busy_percent:.0f}% busy and the "
        f"generator at most {summary.worst_send * 1000:,.0f} ms behind",
    ]
    return Figure("\n".join(lines), result.share >= BAR_SHARE if ours else None)


def plotted(rolls: dict[str, Roll]) -> dict[str, object]:
    def title(name: str) -> str:
        return name.replace("tailrace", "Tailrace").replace("streams", "Kafka Streams")

    runs = [
        {"title": f"{title(name)}: {r.headline}", "restarts": r.restarts, "series": r.series}
        for name, r in rolls.items()
    ]
    return {"limit": BAR_SECONDS, "runs": runs}
