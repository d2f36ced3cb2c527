"""One seed gives one schedule and one input."""

from collections import Counter
from itertools import islice

from bids import bids
from schedule import DECK, rounds


def test_a_seed_decides_the_faults_and_the_bids():
    assert rounds(1, 500) == rounds(1, 500) != rounds(2, 500)
    assert rounds(1, 500)[:3] == rounds(1, 30)
    first, again, other = (list(islice(bids(seed), 100)) for seed in (1, 1, 2))
    assert first == again != other


def test_one_deck_of_faults_has_every_kind():
    faults = [fault for faults in rounds(1, sum(DECK.values())) for fault in faults]
    assert Counter((fault.action, fault.subject) for fault in faults) == DECK
