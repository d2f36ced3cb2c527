"""One run: rounds of faults under a steady feed, a check after each, and a last full check."""

import contextlib
import json
import os
import time
from collections import Counter
from datetime import UTC, datetime

from confluent_kafka.admin import AdminClient

from bids import SeededFeed, horizon
from broker import has_lost_markers
from checker import Violation
from faults import Faults
from outputs import Outputs
from testbed import PIPELINE, Testbed
from topics import Kafka

INPUT_PARTITIONS = 4


class Trial:
    def __init__(self, options, folder):
        # What the report needs, which is kept whatever the outcome.
        self.faults, self.unfelt, self.bids = [], [], []
        self.catch_ups = []
        self.matched = {}
        # The computations that were seen to read spilled keys back.
        self.spilled = set()
        self._options, self._folder = options, folder

    def run(self, rounds):
        with contextlib.ExitStack() as cleanup:
            self._testbed = Testbed(self._options.binary, self._folder, cleanup)
            kafka = _QuietKafka(self._testbed.services["kafka"].url)
            topic = kafka.create("bids", INPUT_PARTITIONS)
            self._outputs = cleanup.enter_context(contextlib.closing(Outputs(kafka, self._folder)))
            self._testbed.apply(self._testbed.jobs).wait()
            with SeededFeed(kafka, topic, self._options.seed, self._options.rate) as feed:
                self.bids = feed.bids
                self._run_rounds(rounds)
            self._finish(topic)

    def _run_rounds(self, rounds):
        faults = Faults(self._testbed, self._journal, self._options.catch_up)
        self.faults, self.unfelt = faults.done, faults.unfelt
        self._testbed.cluster.until(lambda: self.bids, "the first bids")
        self._catch_up()
        for number, scheduled in enumerate(rounds, 1):
            faults.run(scheduled)
            self.catch_ups.append(self._catch_up())
            line = f"round {number} of {len(rounds)}: caught up in {self.catch_ups[-1]:.1f}s"
            self._journal(line)
            print(line, flush=True)

    def _finish(self, topic):
        # These are filtered out, but close every window.
        last = {"id": -1, "auction": 0, "price": 0, "ts": horizon(len(self.bids)) + 60_000}
        topic.write([last] * topic.partitions)
        self._catch_up(ended=True)
        # Whatever was still in flight would be a repeat.
        self._testbed.cluster.call("stop", PIPELINE)
        self._outputs.finish()
        self.matched = self._outputs.matched
        for log in sorted((self._folder / "logs").glob("*-*.err")):
            if "panicked at" in log.read_text(errors="replace"):
                raise Violation("crash", f"{log} has a panic")

    def _catch_up(self, ended=False):
        """Waits for every result of the bids fed so far, and then for a healthy pipeline."""
        began = time.monotonic()
        self._outputs.expect(self.bids, ended)
        while (awaited := self._outputs.awaited()) or not self._is_settled(self._status()):
            for server in self._testbed.servers.values():
                if not server.process.running:
                    raise Violation("crash", f"{server.name} ended:\n{server.log[-4000:]}")
            if time.monotonic() - began > self._options.catch_up:
                raise self._stalled(awaited)
            time.sleep(0.25)
        return time.monotonic() - began

    def _status(self):
        try:
            status = self._testbed.cluster.status(PIPELINE)
        except AssertionError as failure:
            return {"state": "no answer", "reason": str(failure), "healthy": False, "jobs": []}
        jobs = status["jobs"]
        self.spilled |= {j["computation"] for j in jobs if (j.get("spill") or {}).get("keys_found")}
        return status

    def _is_settled(self, status):
        jobs = Counter(job["computation"] for job in status["jobs"])
        return status["healthy"] and not status["rescaling"] and jobs == self._testbed.jobs

    def _stalled(self, awaited):
        status = self._status()
        (self._folder / "status.json").write_text(json.dumps(status, indent=2))
        lines = [f"the pipeline had not caught up {self._options.catch_up}s after the last fault"]
        for name, rows in awaited.items():
            lines += [f"  `{name}` lacks {len(rows)} rows, such as:"]
            lines += [f"    {row}" for row in rows[:3]]
        lines += [f"  Its state is {status['state']}: {status['reason']}"]
        lines += [f"  Jobs wanted: {self._testbed.jobs}. Rescaling: {status.get('rescaling')}"]
        lines += [f"  {j['computation']} on {j['worker']}: {j['reason']}" for j in status["jobs"]]
        if has_lost_markers(self._testbed.services["kafka"]):
            lines += ["  Kafka logged that it skipped a transaction's markers: see broker.py"]
        lines += [f"  The load average is {os.getloadavg()[0]:.1f}, on {os.cpu_count()} cores"]
        return Violation("progress", "\n".join(lines))

    def _journal(self, line):
        with (self._folder / "journal").open("a") as journal:
            journal.write(f"{datetime.now(UTC):%H:%M:%S.%f} {line}\n")


class _QuietKafka(Kafka):
    """Its clients would log each of the broker's deaths."""

    def __init__(self, address):
        super().__init__(address)
        self.admin = AdminClient({"bootstrap.servers": address, "log_level": 0})

    def producer(self, settings=None):
        return super().producer({"log_level": 0} | (settings or {}))
