"""Bids that keep arriving on a topic while a test does other things."""

import json
import random
import threading

from confluent_kafka.admin import NewPartitions

from pipelines import START
from topics import TIMEOUT

AUCTIONS = 40
INTERVAL = 0.05


class Feed:
    """A bid a millisecond of event time, each up to 100 ms out of order.

    An auction's bids all go to one partition, in the order of their ids.
    """

    def __init__(self, kafka, topic, rate=1000):
        self.bids = []
        self._topic = topic
        self._batch = round(rate * INTERVAL)
        self._errors = []
        self._producer = kafka.producer(
            {
                "delivery.report.only.error": True,
                "reconnect.backoff.max.ms": 200,
                "on_delivery": lambda error, _: self._errors.append(error),
            }
        )
        self._ending = threading.Event()
        self._thread = threading.Thread(target=self._run)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._ending.set()
        self._thread.join()
        assert self._producer.flush(TIMEOUT) == 0
        assert not self._errors

    @property
    def now(self):
        """An event time, in milliseconds, that no bid so far has reached."""
        return START + len(self.bids)

    def add_partitions(self, kafka, total):
        """Later records are spread over all of them, which ends the order within an auction."""
        name = self._topic.name
        kafka.admin.create_partitions([NewPartitions(name, total)])[name].result(TIMEOUT)
        while len(self._producer.list_topics(name, TIMEOUT).topics[name].partitions) < total:
            pass
        self._topic.partitions = total

    def _run(self):
        rng = random.Random(1)
        while not self._ending.wait(INTERVAL):
            for _ in range(self._batch):
                bid = {
                    "id": len(self.bids),
                    "auction": rng.randrange(AUCTIONS),
                    "price": rng.randrange(1, 1000),
                    "ts": self.now - rng.randrange(100),
                }
                self.bids.append(bid)
                partition = bid["auction"] % self._topic.partitions
                self._producer.produce(self._topic.name, json.dumps(bid), partition=partition)
            self._producer.poll(0)
