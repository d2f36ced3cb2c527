"""The cost of an event with ten times the events, and with ten times the partitions."""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path

import broker
from arena import Arena
from bars import Figure
from console import positive
from engines.tailrace import Tailrace
from measure import median
from workloads import Tumbling

MOST = 1.3
# How many times the events, and the partitions of both the topic and the transform. Each case is
# held against the one that it names. In a short run, starting 40 jobs is much of the cost.
CASES = {
    "the base": (1, 1, None),
    "ten times the events": (10, 1, "the base"),
    "ten times the partitions": (1, 10, "the base"),
    "ten times both": (10, 10, "ten times the events"),
}


def add_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--events", type=positive, default=2_500_000, help="a window's; default: %(default)s")
    add("--keys", type=positive, default=500_000, help="default: %(default)s")
    add("--rounds", type=positive, default=3, help="default: %(default)s")


def measure(binary: Path, scratch: Path, options: Namespace) -> list[Figure]:
    figures: list[Figure] = []
    medians: dict[str, float] = {}
    with broker.started(scratch / "kafka") as kafka:
        arena, overlay = Arena(kafka, scratch), scratch / "partitions.json"
        for case, (windows, wider, base) in CASES.items():
            partitions = broker.PARTITIONS * wider
            setting = {"computations": {"total": {"partitions": partitions}}}
            overlay.write_text(json.dumps({"dynamic_spec": setting}))
            engine = Tailrace(binary, [overlay])
            workload = Tumbling(options.events * windows, options.keys, windows)
            results = [
                arena.run("tailrace", engine, workload, partitions=partitions)
                for _ in range(options.rounds)
            ]
            rate = medians[case] = median(results).cost.rate
            rates = [result.cost.rate for result in results]
            cost = medians[base or case] / rate
            text = (
                f"{case}: {rate:,.0f} events a CPU-second ({min(rates):,.0f} to {max(rates):,.0f})"
            )
            text += f", {cost:.2f} times the cost of {base} (at most {MOST})" if base else ""
            figures.append(Figure(text, cost <= MOST))
    return figures
