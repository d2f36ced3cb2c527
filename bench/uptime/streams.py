"""The job on three instances of Kafka Streams."""

import json
import signal
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import java
import servers
from broker import PARTITIONS, Broker
from engines.streams import IN_MEMORY, POM
from java import Program
from uptime import INPUT, OUTPUT

SOURCE = Path(__file__).with_name("RunningTotals.java")
# The default of `acceptable.recovery.lag`: a copy this close may become active.
WARM_LAG = 10_000

SETTINGS = {
    "application.id": "totals",
    "processing.guarantee": "exactly_once_v2",
    "num.standby.replicas": "1",
    # Members learn of a rebalance from their heartbeats, by default every 3 s.
    "heartbeat.interval.ms": "100",
    # By default 10 s. A transaction that times out on a busy machine costs a task its state.
    "transaction.timeout.ms": "60000",
    "max.warmup.replicas": str(PARTITIONS),
    # The least allowed.
    "probing.rebalance.interval.ms": "60000",
    # Keys seldom repeat within a commit, so a cache would only add work.
    "statestore.cache.max.bytes": "0",
    "topology.optimization": "all",
    "enable.metrics.push": "false",
}


@dataclass(frozen=True)
class Variant:
    settings: dict[str, str] = field(default_factory=dict)
    """`{}` stands for an instance's name."""
    jvm: tuple[str, ...] = ()


QUICK_JIT = ("-XX:TieredStopAtLevel=1",)

# The others are there so that the choice can be checked.
VARIANTS = {
    "streams": Variant(),
    "streams-static": Variant({"group.instance.id": "{}"}),
    "streams-in-memory": Variant(IN_MEMORY),
    "streams-quick-jit": Variant(jvm=QUICK_JIT),
    "streams-lean": Variant(IN_MEMORY, QUICK_JIT),
}


@dataclass(frozen=True)
class Streams:
    instances: list[Program]

    def in_turn(self) -> list[Program]:
        return self.instances

    def restart(self, server: Program) -> None:
        server.child.terminate()
        server.wait(128 + signal.SIGTERM, "its closing")
        server.start()

    def settle(self) -> None:
        """Waits until any one instance could go."""
        servers.until(self._is_settled, "running tasks and warm standbys", interval=0.5)

    def _is_settled(self) -> bool:
        active: Counter[int] = Counter()
        warm: set[int] = set()
        for instance in self.instances:
            instance.prompt()
            status = json.loads(instance.line("its status"))
            if "ERROR" in status["state"]:
                raise instance.failure("has failed")
            if status["state"] != "RUNNING":
                return False
            active.update(status["active"])
            warm |= {n for n, lag in status["copies"] if lag <= WARM_LAG} - set(status["active"])
        has_standbys = len(warm) == PARTITIONS or len(self.instances) == 1
        return active == Counter(range(PARTITIONS)) and has_standbys


@contextmanager
def started(variant: Variant, kafka: Broker, folder: Path, count: int = 3) -> Iterator[Streams]:
    command = [*java.compiled(SOURCE, POM, folder, *java.sized("1g"), *variant.jvm), INPUT, OUTPUT]
    with ExitStack() as stack:
        instances = []
        for name in (f"s{number + 1}" for number in range(count)):
            settings = SETTINGS | {key: text.format(name) for key, text in variant.settings.items()}
            settings |= {"bootstrap.servers": kafka.address, "state.dir": str(folder / name)}
            instances.append(Program(name, [*command, *java.arguments(settings)], folder))
            stack.callback(instances[-1].kill)
        yield Streams(instances)
