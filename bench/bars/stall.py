"""The workers' peak memory when a sink's broker freezes under full load."""

import time
from argparse import ArgumentParser, Namespace
from contextlib import closing
from pathlib import Path
from typing import Any

import duckdb

import broker
import servers
from bars import MIB, OVERHEAD_MIB, Figure
from console import positive, say
from failure import RunFailed
from family import high_water_rss
from workloads import Tumbling, Workload

NAME = "stall"
SINKS = {"copy_out": "bids", "totals_out": "totals"}


def add_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--seconds", type=positive, default=60, help="default: %(default)s")
    add("--memory", type=positive, default=256, help="a worker's, in MiB; default: %(default)s")
    add("--events", type=positive, default=8_000_000, help="default: %(default)s")


def measure(binary: Path, scratch: Path, options: Namespace) -> list[Figure]:
    workload = Tumbling(options.events, keys=10_000, windows=100)
    with (
        broker.started(scratch / "source") as source,
        broker.started(scratch / "target") as target,
        servers.started(binary, scratch, memory=options.memory * MIB) as cluster,
    ):
        say(f"Filling Kafka with {options.events:,} events")
        source.create("bids")
        source.fill("bids", workload.messages())
        for topic in SINKS.values():
            target.create(topic)

        cluster.apply(document(source, target))
        with closing(target.consumer("read_uncommitted")) as watcher:
            servers.until(lambda: broker.end_offsets(watcher, "bids") > 1000, "output")
        say(f"Freezing the sinks' broker for {options.seconds} s")
        target.process.suspend()
        time.sleep(options.seconds)
        status = cluster.status(NAME)
        stalled = peak_mib(cluster)
        target.process.resume()
        unread = options.events - status["counts"]["read"]
        if unread <= 0:
            raise RunFailed("the whole input was read, so this is not full load: raise --events")

        say("Waiting for the rest")
        servers.until(lambda: cluster.status(NAME)["state"] == "completed", "the end", 1)
        ended = peak_mib(cluster)
        say("Checking the output")
        check(target, workload, scratch / "output.jsonl")

    backlog = unread * workload.mean_message_size() / MIB
    limit = options.memory + OVERHEAD_MIB
    return [
        Figure(
            f"a worker's peak RSS: {stalled:.0f} MiB after {options.seconds} s, with "
            f"{backlog:,.0f} MiB unread, and {ended:.0f} MiB after catching up "
            f"(at most {options.memory} + {OVERHEAD_MIB} MiB)",
            ended <= limit,
        ),
        Figure(
            f"status names the sink: {status['reason']}",
            any(f"`{sink}`" in status["reason"] for sink in SINKS),
        ),
    ]


def document(source: broker.Broker, target: broker.Broker) -> dict[str, Any]:
    schema = dict.fromkeys(["auction", "bidder", "price"], "int64")
    schema |= dict.fromkeys(["channel", "url", "extra"], "string") | {"ts": "timestamp"}
    topic = {"type": "kafka", "resource": "source", "topic": "bids", "finite": True}
    read = {
        "source": topic | {"schema": schema},
        "event_time": {"column": "ts", "out_of_orderness": "1s"},
        "output": "bids",
    }
    total = {
        "input": "bids",
        "group_by": ["auction"],
        "window": {"size": "1m"},
        "aggregate": {"bids": "count(*)", "spent": "sum(price)"},
        "output": "totals",
    }
    sink = {"type": "kafka", "resource": "target", "message_key": "auction"}
    spec = {
        "resources": {
            "source": {"type": "kafka", "bootstrap_servers": source.address},
            "target": {"type": "kafka", "bootstrap_servers": target.address},
        },
        "computations": {"read": read, "total": total},
        "sinks": {name: sink | {"input": s, "topic": s} for name, s in SINKS.items()},
    }
    return {"name": NAME, "spec": spec}


def peak_mib(cluster: servers.Cluster) -> float:
    return max(high_water_rss(worker.process.pid) for worker in cluster.workers) / MIB


def check(target: broker.Broker, workload: Workload, output: Path) -> None:
    target.save_committed("totals", output)
    missing, unexpected = workload.differences(output)
    if missing or unexpected:
        raise RunFailed(f"{missing:,} totals are missing and {unexpected:,} are unexpected")

    # Every bid has its own `extra`.
    target.save_committed("bids", output)
    query = "SELECT count(*), count(DISTINCT value.extra) FROM read_json($1)"
    [(copies, distinct)] = duckdb.execute(query, [str(output)]).fetchall()
    if not copies == distinct == workload.events:
        raise RunFailed(f"{workload.events:,} bids gave {copies:,} copies of {distinct:,} of them")
