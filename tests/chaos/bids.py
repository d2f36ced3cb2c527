"""The input. It depends on the seed alone, and its rate decides only how much of it is used."""

import json
import random
import time
from itertools import count, islice

from feed import INTERVAL, Feed
from pipelines import START

# Milliseconds of event time from one bid to the next, and the most that one is out of order.
SPACING = 5
DISORDER = 100
# A few auctions are busy, which tests order. The rest come back seldom, from spilled state.
BUSY, AUCTIONS = 20, 5000


def bids(seed):
    rng = random.Random(f"bids {seed}")
    for number in count():
        yield {
            "id": number,
            "auction": rng.randrange(BUSY if rng.random() < 0.3 else AUCTIONS),
            "price": rng.randrange(1, 1000),
            "ts": START + number * SPACING - rng.randrange(DISORDER),
        }


def horizon(fed):
    """An event time that every bid after the first `fed` is beyond."""
    return START + fed * SPACING - DISORDER


class SeededFeed(Feed):
    def __init__(self, kafka, topic, seed, rate):
        super().__init__(kafka, topic, rate)
        self._seed, self._rate = seed, rate

    def _run(self):
        source, began = bids(self._seed), time.monotonic()
        while not self._ending.wait(INTERVAL):
            due = int((time.monotonic() - began) * self._rate) - len(self.bids)
            for bid in islice(source, due):
                self.bids.append(bid)
                partition = bid["auction"] % self._topic.partitions
                self._producer.produce(self._topic.name, json.dumps(bid), partition=partition)
            self._producer.poll(0)
