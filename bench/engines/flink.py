"""Flink SQL, with its JobManager and TaskManager in one JVM."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from string import Template

from checkout import jars
from engines import Job, Run

HERE = Path(__file__).parent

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
        yield Run(self._command(job))

    def _command(self, job: Job) -> list[str]:
        libraries = f"{jars('flink', HERE / 'flink.pom.xml')}/*"
        compiler = ["javac", "-proc:none", "-cp", libraries, "-d", str(job.scratch)]
        subprocess.run([*compiler, HERE / "RunSql.java"], check=True)

        script = job.scratch / "job.sql"
        script.write_text(
            Template((job.workload / "flink.sql").read_text()).substitute(job.variables)
        )
        settings = SETTINGS | folders(job) | self.settings
        return [
            "java",
            f"-Xms{self.heap}",
            f"-Xmx{self.heap}",
            f"-XX:+Use{self.collector}GC",
            "--add-opens=java.base/java.lang=ALL-UNNAMED",
            "--add-opens=java.base/java.util=ALL-UNNAMED",
            "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
            f"-Djava.io.tmpdir={job.scratch}",
            "-cp",
            f"{libraries}:{job.scratch}",
            "RunSql",
            str(script),
            *(f"{name}={value}" for name, value in settings.items()),
        ]


# The first is the best that we found. The others each change one thing, so that can be checked.
VARIANTS = {
    "flink": Flink(),
    "flink-two-phase": Flink({"table.optimizer.agg-phase-strategy": "TWO_PHASE"}),
    "flink-no-mini-batch": Flink({"table.exec.mini-batch.enabled": "false"}),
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
