"""Kafka Streams, as one instance with one thread."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import java
from broker import PARTITIONS
from engines import Job, Run

HERE = Path(__file__).parent
POM = HERE / "streams.pom.xml"
STORES = "org.apache.kafka.streams.state.BuiltInDslStoreSuppliers"
IN_MEMORY = {"dsl.store.suppliers.class": f"{STORES}$InMemoryDslStoreSuppliers"}

SETTINGS = {
    "processing.guarantee": "exactly_once_v2",
    "commit.interval.ms": "60000",
    "producer.transaction.timeout.ms": "900000",
    "statestore.cache.max.bytes": "0",
    "topology.optimization": "all",
    "enable.metrics.push": "false",
    "max.poll.records": "5000",
    "producer.compression.type": "lz4",
    "producer.batch.size": "524288",
    # The bids' times are long past, and a changelog's records carry them.
    "windowstore.changelog.additional.retention.ms": str(10**13),
}
CACHED = {"statestore.cache.max.bytes": str(256 << 20)}


@dataclass(frozen=True)
class Streams:
    settings: dict[str, str] = field(default_factory=dict)
    suppresses: bool = False
    heap: str = "1g"

    @contextmanager
    def prepared(self, job: Job) -> Iterator[Run]:
        assert job.warm_up
        flags = [*java.sized(self.heap), f"-Dsuppress={self.suppresses}"]
        topics = [run[end] for run in (job.warm_up, job.variables) for end in ("INPUT", "OUTPUT")]
        own = {"bootstrap.servers": job.variables["KAFKA"], "state.dir": str(job.scratch / "state")}
        command = [
            *java.compiled(HERE / "Bids.java", POM, job.scratch, *flags),
            job.workload.name,
            str(PARTITIONS),
            *topics,
            *java.arguments(SETTINGS | own | self.settings),
        ]
        yield Run(command, warms_up=True)


VARIANTS = {
    "streams-in-memory": Streams(IN_MEMORY),
    "streams-in-memory-cached": Streams(IN_MEMORY | CACHED, suppresses=True),
    "streams-rocksdb": Streams(),
    "streams-rocksdb-cached": Streams(CACHED, suppresses=True),
}
