"""The output topics, as a `read_committed` consumer sees them, against the oracle's answers."""

import json

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaException, TopicPartition

from answers import OUTPUTS, Answers
from auctions import milliseconds
from checker import Checker

PARTITIONS = 2
TIMES = ("window_start", "window_end")


class Outputs:
    def __init__(self, kafka, folder):
        self._topics = {name: kafka.create(name, PARTITIONS) for name in OUTPUTS}
        self._checkers = {name: Checker(name, o.key, o.rank) for name, o in OUTPUTS.items()}
        self._answers = Answers(folder)
        # It reads the broker directly, and rides out its restarts.
        self._consumer = Consumer(
            {
                "bootstrap.servers": kafka.address,
                "group.id": "checker",
                "enable.auto.commit": False,
                "auto.offset.reset": "error",
                "isolation.level": "read_committed",
                "fetch.min.bytes": 1 << 20,
                "fetch.wait.max.ms": 200,
                "reconnect.backoff.max.ms": 200,
                "log_level": 0,
            }
        )
        self._consumer.assign(
            [TopicPartition(t, n, OFFSET_BEGINNING) for t in OUTPUTS for n in range(PARTITIONS)]
        )

    @property
    def matched(self):
        return {name: checker.matched for name, checker in self._checkers.items()}

    def expect(self, bids, ended=False):
        for name, rows in self._answers.settle(bids, ended).items():
            self._checkers[name].expect(rows)

    def awaited(self):
        """Checks what has arrived, and gives the rows still to come of each output that has any."""
        while messages := self._consumer.consume(10_000, 0):
            for message in messages:
                if not message.error():
                    self._see(message)
                elif message.error().fatal():
                    raise KafkaException(message.error())
        return {name: rows for name, c in self._checkers.items() if (rows := c.check())}

    def finish(self):
        """Reads each topic afresh, to its end."""
        for name, checker in self._checkers.items():
            checker.forget_output()
            for message in self._topics[name].messages():
                self._see(message)
            checker.finish()

    def close(self):
        self._consumer.close()

    def _see(self, message):
        row = json.loads(message.value())
        row |= {name: milliseconds(row[name]) for name in TIMES if row.get(name)}
        place = f"partition {message.partition()}, offset {message.offset()}"
        self._checkers[message.topic()].see(row, place)
