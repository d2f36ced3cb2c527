"""Runs an engine's processes and measures them from outside, the same way for every engine."""

import os
import statistics
import subprocess
import time
from contextlib import closing
from dataclasses import dataclass, replace
from typing import NamedTuple

from broker import Broker, end_offsets
from engines import Job, Run
from failure import RunFailed
from family import Family, adopting_orphans, cpu_seconds, high_water_rss, server_cpu_seconds
from workloads import Workload

SAMPLE_INTERVAL = 0.1


@dataclass(frozen=True)
class Measurement:
    wall_seconds: float
    cpu_seconds: float
    store_cpu_seconds: float | None
    """The part of `cpu_seconds` that a database server spent."""
    broker_cpu_seconds: float
    peak_rss_bytes: int
    rate: float
    """Events a CPU-second, from the start of every process, or the end of a warm-up, to the end."""
    steady_rate: float | None
    """The same over the workload's steady span; absent if the output does not show that span."""

    @property
    def best_rate(self) -> float:
        return max(self.rate, self.steady_rate or 0)


class Result(NamedTuple):
    cost: Measurement
    events: int
    outputs: int


def median(results: list[Result]) -> Result:
    """The run with the median rate, and the median of all the runs' peaks."""
    middle = sorted(results, key=lambda result: result.cost.rate)[(len(results) - 1) // 2]
    peak = statistics.median_low(result.cost.peak_rss_bytes for result in results)
    return middle._replace(cost=replace(middle.cost, peak_rss_bytes=peak))


def measure(run: Run, job: Job, workload: Workload, broker: Broker) -> Measurement:
    log = job.scratch / "log"
    samples: list[tuple[int, float]] = []
    peaks: dict[int, int] = {}
    warm, warming_cpu = job.scratch / "warm", 0.0
    with (
        closing(broker.consumer("read_uncommitted")) as watcher,
        log.open("wb") as output,
        adopting_orphans(),
    ):
        broker_before, began = cpu_seconds(broker.process), time.monotonic()
        child = subprocess.Popen(
            run.command,
            cwd=job.scratch,
            env=os.environ | job.variables,
            stdout=output,
            stderr=output,
        )
        family = Family(child.pid)
        try:

            def total_cpu() -> float:
                store = server_cpu_seconds(run.store) if run.store else 0
                own = family.cpu_seconds() + sum(map(cpu_seconds, run.servers))
                return store + own - warming_cpu

            def has_ended() -> bool:
                # WNOWAIT leaves the process unreaped, so that its final CPU time can be read.
                ended = os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
                return ended is not None and (ended.si_status != 0 or run.is_done())

            while not has_ended():
                family.discover()
                if run.warms_up and warm.exists():
                    os.sync()
                    warming_cpu = total_cpu()
                    broker_before, began = cpu_seconds(broker.process), time.monotonic()
                    warm.unlink()
                samples.append((end_offsets(watcher, job.variables["OUTPUT"]), total_cpu()))
                for process in run.servers or family.members:
                    peaks[process.pid] = high_water_rss(process.pid) or peaks.get(process.pid, 0)
                time.sleep(SAMPLE_INTERVAL)
            wall = time.monotonic() - began
        finally:
            family.kill()
        cpu = total_cpu()
        child.wait()
        family.reap_orphans()
    if child.returncode != 0:
        raise RunFailed(f"exit status {child.returncode}:\n{log.read_text()[-8000:]}")

    def cpu_when_written(rows: int) -> float:
        return next((spent for written, spent in samples if written >= rows), cpu)

    steady_rate = None
    if (span := workload.steady_span()) and not run.conflates and not run.holds_output:
        steady_cpu = cpu_when_written(span.last_row) - cpu_when_written(span.first_row)
        steady_rate = span.events / steady_cpu if steady_cpu > 0 else None
    return Measurement(
        wall_seconds=wall,
        cpu_seconds=cpu,
        store_cpu_seconds=server_cpu_seconds(run.store) if run.store else None,
        broker_cpu_seconds=cpu_seconds(broker.process) - broker_before,
        peak_rss_bytes=sum(peaks.values()),
        rate=workload.events / cpu,
        steady_rate=steady_rate,
    )
