"""The load generator and the consumer, which are the same for every engine."""

import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import broker
import java
from broker import Broker
from console import positive, say
from engines.streams import POM
from uptime import INPUT, OUTPUT
from uptime.latencies import Latencies

# The quick compiler alone, short young collections, and room enough for no full one.
JVM = ["-Xms2g", "-Xmx2g", "-Xmn64m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]


def add_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--rate", type=positive, default=20_085, help="messages a second; default: %(default)s")
    add("--keys", type=positive, default=1_000_000, help="default: %(default)s")
    add("--warm-up", type=positive, default=15, help="in seconds; default: %(default)s")


@contextmanager
def topics(folder: Path) -> Iterator[Broker]:
    # The optimising compiler would take a core for the first minutes of a new broker's life.
    with broker.started(folder / "kafka", "-XX:TieredStopAtLevel=1") as kafka:
        kafka.create(INPUT)
        kafka.create(OUTPUT)
        yield kafka


class Load:
    def __init__(self, program: java.Program, folder: Path) -> None:
        self._program = program
        self._folder = folder

    def finish(self) -> Latencies:
        """Stops sending, waits for the last results, and checks them all."""
        self._program.end_input()
        self._program.wait(0, "the last results")
        say("Checking the output")
        return Latencies(self._folder)


@contextmanager
def running(
    kafka: Broker, folder: Path, options: Namespace, settle: Callable[[], object]
) -> Iterator[Load]:
    """Fills the engine's state, and gives the load once it is steady and the engine is warm."""
    arguments = [kafka.address, INPUT, OUTPUT, str(options.keys), str(options.rate)]
    command = [*java.compiled(Path(__file__).with_name("Load.java"), POM, folder, *JVM), *arguments]
    settle()
    say(f"Filling {options.keys:,} keys")
    program = java.Program("load", command, folder)
    try:
        program.line("a result for every key")
        settle()
        say(f"Warming up at {options.rate:,}/s")
        program.prompt()
        time.sleep(options.warm_up)
        settle()
        yield Load(program, folder)
    finally:
        program.kill()
