"""Flink SQL, with its JobManager and TaskManager in one JVM."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from string import Template

import java
from engines import Job, Run

HERE = Path(__file__).parent
WINDOW_TABLES = HERE.parent / "workloads/windows.flink.sql"

SETTINGS = {
    "execution.checkpointing.interval": "60s",
    "execution.checkpointing.mode": "EXACTLY_ONCE",
    "parallelism.default": "1",
    "pipeline.object-reuse": "true",
    # A failure must end the run, not be hidden in its figures.
    "restart-strategy.type": "none",
    "rest.bind-address": "127.0.0.1",
    "state.backend.type": "hashmap",
    "table.exec.mini-batch.allow-latency": "1s",
    "table.exec.mini-batch.enabled": "true",
    "table.exec.mini-batch.size": "100000",
    "table.local-time-zone": "UTC",
    "table.optimizer.agg-phase-strategy": "ONE_PHASE",
    # Window aggregates gather their input here before they touch state.
    "taskmanager.memory.managed.size": "1g",
}

# With a million keys, only so large a batch has the same key often.
LARGE_MINI_BATCH = {
    "table.exec.mini-batch.allow-latency": "60s",
    "table.exec.mini-batch.size": "5000000",
}

KAFKA = {"connector": "kafka", "properties.bootstrap.servers": "${KAFKA}", "value.format": "json"}
SINK = KAFKA | {
    "topic": "${OUTPUT}",
    "properties.transaction.timeout.ms": "900000",
    "properties.compression.type": "lz4",
    "properties.batch.size": "524288",
    "properties.linger.ms": "50",
    "sink.delivery-guarantee": "exactly-once",
    "sink.transactional-id-prefix": "${OUTPUT}",
}
ENDLESS = KAFKA | {
    "topic": "${INPUT}",
    "properties.group.id": "${OUTPUT}",
    "properties.isolation.level": "read_committed",
    "properties.max.poll.records": "5000",
    "scan.startup.mode": "earliest-offset",
}
# What a script may write in a table's WITH.
TABLES = {
    "ENDLESS": ENDLESS,
    "SOURCE": ENDLESS | {"scan.bounded.mode": "latest-offset"},
    "APPEND": SINK
    | {"key.format": "raw", "key.fields": "message_key", "value.fields-include": "EXCEPT_KEY"},
    "UPSERT": SINK | {"connector": "upsert-kafka"},
}


def script(path: Path, variables: dict[str, str]) -> str:
    tables = {
        name: ", ".join(f"'{option}' = '{value}'" for option, value in options.items())
        for name, options in TABLES.items()
    }
    text = path.read_text().replace("${WINDOW_TABLES}", WINDOW_TABLES.read_text())
    return Template(Template(text).substitute(tables)).substitute(variables)


def folders(job: Job) -> dict[str, str]:
    return {
        "execution.checkpointing.dir": (job.scratch / "checkpoints").as_uri(),
        "io.tmp.dirs": str(job.scratch),
    }


@dataclass(frozen=True)
class Flink:
    settings: dict[str, str] = field(default_factory=dict)
    collector: str = "Parallel"
    heap: str = "6g"

    @contextmanager
    def prepared(self, job: Job) -> Iterator[Run]:
        yield Run(self.command(job), warms_up=job.warm_up is not None)

    def command(self, job: Job) -> list[str]:
        for name, variables in {"warm-up.sql": job.warm_up, "job.sql": job.variables}.items():
            if variables:
                (job.scratch / name).write_text(script(job.workload / "flink.sql", variables))
        flags = [
            *java.sized(self.heap, self.collector),
            "--add-opens=java.base/java.lang=ALL-UNNAMED",
            "--add-opens=java.base/java.util=ALL-UNNAMED",
        ]
        return [
            *java.compiled(HERE / "RunSql.java", HERE / "flink.pom.xml", job.scratch, *flags),
            *java.arguments(SETTINGS | folders(job) | self.settings),
        ]


# The others each change one thing of the first, so that its choices can be checked.
VARIANTS = {
    "flink": Flink(),
    "flink-two-phase": Flink({"table.optimizer.agg-phase-strategy": "TWO_PHASE"}),
    "flink-no-mini-batch": Flink({"table.exec.mini-batch.enabled": "false"}),
    "flink-large-mini-batch": Flink(LARGE_MINI_BATCH),
    "flink-less-managed": Flink({"taskmanager.memory.managed.size": "256m"}),
    "flink-two-slots": Flink({"parallelism.default": "2"}),
    "flink-g1": Flink(collector="G1"),
}

ROCKSDB = {
    "state.backend.type": "rocksdb",
    "execution.checkpointing.incremental": "true",
    "state.backend.rocksdb.use-bloom-filter": "true",
    "state.backend.rocksdb.compression.per.level": "NO_COMPRESSION",
    # Keys seldom repeat within a batch.
    "table.exec.mini-batch.enabled": "false",
    "taskmanager.memory.managed.size": "512m",
}


def on_rocksdb(changes: dict[str, str]) -> Flink:
    return Flink(ROCKSDB | changes, heap="320m")


ON_ROCKSDB = {
    "flink-rocksdb": on_rocksdb({}),
    "flink-rocksdb-mini-batch": on_rocksdb({"table.exec.mini-batch.enabled": "true"}),
    "flink-rocksdb-lz4": on_rocksdb(
        {"state.backend.rocksdb.compression.per.level": "LZ4_COMPRESSION"}
    ),
}
