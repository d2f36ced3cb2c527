"""What a pipeline of 64 partitions costs while no input comes."""

import json
import statistics
import time
from argparse import ArgumentParser, Namespace
from pathlib import Path
from string import Template

import broker
import servers
from bars import Figure
from console import positive, say
from family import cpu_seconds, server_cpu_seconds
from workloads import Tumbling

PARTITIONS = 64
MOST_PERCENT = 2
# Longer than `idle_timeout`, and than the balancer takes to settle.
CALM_SECONDS = 20


def add_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--seconds", type=positive, default=20, help="of each round; default: %(default)s")
    add("--rounds", type=positive, default=3, help="default: %(default)s")
    add("--workers", type=positive, default=1, help="default: %(default)s")


def measure(binary: Path, scratch: Path, options: Namespace) -> list[Figure]:
    workload = Tumbling(100_000, keys=10_000, windows=2)
    with (
        broker.started(scratch / "kafka") as kafka,
        servers.started(binary, scratch, workers=options.workers) as cluster,
    ):
        kafka.create("bids", PARTITIONS)
        kafka.create("totals")
        kafka.fill("bids", workload.messages(), partitions=PARTITIONS)
        spec, overlay = scratch / "spec.yaml", scratch / "endless.json"
        text = Template((workload.folder / "tailrace.yaml").read_text())
        spec.write_text(text.substitute(KAFKA=kafka.address, INPUT="bids", OUTPUT="totals"))
        changes = {
            "spec": {"computations": {"read": {"source": {"finite": False}}}},
            "dynamic_spec": {"computations": {"total": {"partitions": PARTITIONS}}},
        }
        overlay.write_text(json.dumps(changes))
        cluster.call("apply", "-f", str(spec), "-f", str(overlay))

        def has_read_all() -> bool:
            return bool(cluster.status(workload.name)["counts"]["read"] == workload.events)

        def spent() -> float:
            ours = (server.process for server in cluster.controllers + cluster.workers)
            return sum(map(cpu_seconds, ours)) + server_cpu_seconds(cluster.postgres)

        servers.until(has_read_all, "the end of the input", interval=0.5)
        cluster.placement(workload.name)
        say("Idling")
        time.sleep(CALM_SECONDS)
        shares = []
        for _ in range(options.rounds):
            before = spent()
            time.sleep(options.seconds)
            shares.append((spent() - before) / options.seconds * 100)
        cluster.placement(workload.name)
    share = statistics.median(shares)
    spread = f"{min(shares):.2f} to {max(shares):.2f}"
    return [
        Figure(f"{share:.2f}% of a core ({spread}; under {MOST_PERCENT}%)", share < MOST_PERCENT)
    ]
