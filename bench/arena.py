"""Runs engines on one broker, where each input is written once, and checks what they commit."""

import os
import shutil
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from broker import PARTITIONS, Broker
from console import say
from engines import Engine, Job
from failure import RunFailed
from measure import Result, measure
from workloads import Workload


@dataclass(frozen=True)
class Arena:
    kafka: Broker
    scratch: Path
    inputs: dict[object, str] = field(default_factory=dict)
    runs: "count[int]" = field(default_factory=count)

    def run(
        self,
        name: str,
        engine: Engine,
        workload: Workload,
        warm_up: Workload | None = None,
        partitions: int = PARTITIONS,
    ) -> Result:
        run = f"{name}-{next(self.runs)}"
        (folder := self.scratch / run).mkdir()
        job = Job(
            workload.folder,
            folder,
            self._variables(workload, run, partitions),
            self._variables(warm_up, f"{run}-warm", partitions) if warm_up else None,
        )
        with engine.prepared(job) as prepared:
            # The kernel would otherwise write earlier steps' pages during this one.
            os.sync()
            say(f"Running {workload.name} on {name}")
            cost = measure(prepared, job, workload, self.kafka)

        say(f"Checking: {cost.rate:,.0f} events a CPU-second, {cost.peak_rss_bytes / 1e6:,.0f} MB")
        output = folder / "output.jsonl"
        outputs = self.kafka.save_committed(run, output)
        missing, unexpected = workload.differences(output, prepared.conflates)
        if missing or unexpected:
            log = (folder / "log").read_text()[-4000:]
            raise RunFailed(f"{missing:,} rows are missing and {unexpected:,} unexpected:\n{log}")
        shutil.rmtree(folder)
        # Changelogs too, which the broker would compact during later runs.
        self.kafka.delete(run)
        return Result(cost, workload.events, outputs)

    def _variables(self, workload: Workload, output: str, partitions: int) -> dict[str, str]:
        if (topic := self.inputs.get((workload.input, partitions))) is None:
            say(f"Filling Kafka with {workload.events:,} events")
            topic = self.inputs[workload.input, partitions] = f"input-{len(self.inputs)}"
            self.kafka.create(topic, partitions)
            self.kafka.fill(topic, workload.messages(), workload.last_message, partitions)
        self.kafka.create(output)
        events = str(workload.events)
        return {"KAFKA": self.kafka.address, "INPUT": topic, "OUTPUT": output, "EVENTS": events}
