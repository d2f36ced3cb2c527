"""The job on Flink, whose results show at each checkpoint."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from broker import Broker
from engines import Job
from engines.flink import ROCKSDB, Flink
from java import Program
from uptime import INPUT, OUTPUT


@contextmanager
def started(kafka: Broker, folder: Path, interval_ms: int, on_heap: bool) -> Iterator[None]:
    """A heap's checkpoint writes all the state, and RocksDB's only what has changed."""
    settings = ({} if on_heap else ROCKSDB) | {
        "execution.checkpointing.interval": f"{interval_ms}ms",
        "execution.buffer-timeout.interval": "5ms",
        "table.exec.mini-batch.enabled": "false",
    }
    variables = {"KAFKA": kafka.address, "INPUT": INPUT, "OUTPUT": OUTPUT}
    command = Flink(settings, heap="2g").command(Job(Path(__file__).parent, folder, variables))
    program = Program("flink", command, folder)
    try:
        yield
    finally:
        program.kill()
