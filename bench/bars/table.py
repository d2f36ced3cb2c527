"""How fast a backlog loads into PostgreSQL beside `\\copy`, and how soon a trickled row shows."""

import csv
import json
import random
import statistics
import subprocess
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import IO, Any

from confluent_kafka import Producer

import broker
import servers
from bars import Figure
from checkout import postgres_program
from console import positive, say
from failure import RunFailed

MIN_RATIO = 0.7
MAX_DELAY_SECONDS = 2
COLUMNS = """id bigint, account bigint, amount numeric(12,2), channel text, url text,
    at timestamptz, note text"""


def add_options(parser: ArgumentParser) -> None:
    default = "default: %(default)s"
    parser.add_argument("--rows", type=positive, default=5_000_000, help=default)
    parser.add_argument("--rounds", type=positive, default=3, help=default)
    parser.add_argument("--trickled", type=positive, default=40, help=f"rows; {default}")


@dataclass(frozen=True)
class Psql:
    """One session, so that asking costs no process."""

    commands: IO[str]
    answers: IO[str]

    def run(self, command: str) -> str:
        """It may print one line at most."""
        print(command, r"\echo .", sep="\n", file=self.commands, flush=True)
        answer = ""
        while (line := self.answers.readline()) != ".\n":
            if not line:
                raise RunFailed(f"psql ended at: {command}")
            answer = line.strip()
        return answer


@contextmanager
def session(url: str) -> Iterator[Psql]:
    command = [str(postgres_program("psql")), "-XqAt", "-v", "ON_ERROR_STOP=1", url]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as psql:
        assert psql.stdin
        assert psql.stdout
        yield Psql(psql.stdin, psql.stdout)


def measure(binary: Path, scratch: Path, options: Namespace) -> list[Figure]:
    with (
        broker.started(scratch / "kafka") as kafka,
        servers.started(binary, scratch, workers=1) as cluster,
        session(cluster.store) as psql,
    ):
        say(f"Making {options.rows:,} rows")
        kafka.create("backlog")
        with (scratch / "rows.csv").open("w", newline="") as file:
            kafka.fill("backlog", messages(options.rows, file))

        def start(name: str, topic: str) -> None:
            cluster.apply(pipeline(name, topic, kafka.address, cluster.store))

        ratios = []
        for name in (f"loaded_{number}" for number in range(options.rounds)):
            psql.run(f"CREATE TABLE copied ({COLUMNS}); CREATE TABLE {name} ({COLUMNS});")
            began = time.monotonic()
            psql.run(rf"\copy copied FROM '{scratch / 'rows.csv'}' (FORMAT csv)")
            copying = time.monotonic() - began
            expected = digest(psql, "copied")
            psql.run("DROP TABLE copied;")

            began = time.monotonic()
            start(name, "backlog")
            await_progress(psql, name, options.rows)
            loading = time.monotonic() - began
            cluster.call("stop", name)
            if (found := digest(psql, name)) != expected:
                raise RunFailed(f"the table's count and checksum are {found}, not {expected}")
            psql.run(f"DROP TABLE {name};")
            rates = options.rows / loading, options.rows / copying
            say(f"Tailrace {rates[0]:,.0f} rows/s, \\copy {rates[1]:,.0f} rows/s")
            ratios.append((copying / loading, *rates))

        say(f"Trickling {options.trickled} rows")
        kafka.create("trickle")
        psql.run(f"CREATE TABLE trickle ({COLUMNS});")
        start("trickle", "trickle")
        # The first row also waits for the job to start.
        delays = trickled(psql, kafka.address, options.trickled + 1)[1:]

    ratio, ours, theirs = statistics.median_low(ratios)
    backlog = f"a backlog loads at {ours:,.0f} rows/s, {ratio:.0%} of \\copy's {theirs:,.0f}"
    trickle = (
        f"a trickled row shows in {statistics.median(delays):.2f} s, {max(delays):.2f} s at worst"
    )
    return [
        Figure(f"{backlog} (at least {MIN_RATIO:.0%})", ratio >= MIN_RATIO),
        Figure(f"{trickle} (within {MAX_DELAY_SECONDS} s)", max(delays) <= MAX_DELAY_SECONDS),
    ]


def messages(count: int, file: IO[str]) -> Iterator[tuple[None, str]]:
    """Also writes each row to `file`, as CSV."""
    rng, rows, start = random.Random(1), csv.writer(file), datetime(2025, 1, 1, tzinfo=UTC)
    for number in range(count):
        row = {
            "id": number,
            "account": rng.randrange(1_000_000),
            "amount": rng.randrange(1_000_000) / 100,
            "channel": rng.choice(["web", "app", "store", "phone"]),
            "url": f"https://shop.example/items/{rng.randrange(100_000)}",
            "at": (start + timedelta(milliseconds=number)).isoformat(),
            "note": rng.randbytes(20).hex(),
        }
        rows.writerow(row.values())
        yield None, json.dumps(row, separators=(",", ":"))


def pipeline(name: str, topic: str, kafka: str, postgres: str) -> dict[str, Any]:
    """With default settings, into the table `name`."""
    resources = {
        "kafka": {"type": "kafka", "bootstrap_servers": kafka},
        "db": {"type": "postgres", "url": postgres},
    }
    read = {"source": {"type": "kafka", "resource": "kafka", "topic": topic}, "output": "rows"}
    load = {"type": "postgres", "input": "rows", "resource": "db", "table": name}
    spec = {"resources": resources, "computations": {"read": read}, "sinks": {"load": load}}
    return {"name": name, "spec": spec}


def await_progress(psql: Psql, name: str, rows: int) -> None:
    """Progress commits with the rows, and reading it takes no time from the load."""
    servers.until(lambda: psql.run("SELECT to_regclass('tailrace_progress');"), "any progress")
    query = f"SELECT sum(position) FROM tailrace_progress WHERE pipeline = '{name}';"
    servers.until(lambda: psql.run(query) == str(rows), "the whole backlog", interval=0.02)


def digest(psql: Psql, table: str) -> str:
    return psql.run(f"SELECT count(*), sum(hashtextextended(r::text, 0)) FROM {table} AS r;")


def trickled(psql: Psql, kafka: str, rows: int) -> list[float]:
    producer = Producer({"bootstrap.servers": kafka, "linger.ms": 0})
    delays = [delay(psql, producer, number) for number in range(rows)]
    producer.flush()
    return delays


def delay(psql: Psql, producer: Producer, number: int) -> float:
    time.sleep(random.random())
    began = time.monotonic()
    producer.produce("trickle", json.dumps({"id": number}), partition=number % broker.PARTITIONS)
    query = f"SELECT id FROM trickle WHERE id = {number};"
    servers.until(lambda: psql.run(query), f"row {number}", interval=0.01)
    return time.monotonic() - began
