"""Which faults happen, and when. It depends on the seed alone."""

import random
from itertools import islice
from typing import NamedTuple

WORKERS = ("w1", "w2", "w3")
CONTROLLERS = ("c1", "c2")
# Faults between two checks of progress.
ROUND = 10

LINK_ACTIONS = ("cut", "stall", "mute", "delay")
LINKS = (
    "worker-controllers",
    "worker-worker",
    "worker-store",
    "worker-kafka",
    "worker-all",
    "controller-etcd",
    "controller-store",
)
# Kinds are dealt from this deck, shuffled, so that a run as long as it is has every one.
DECK = {
    ("kill", "worker"): 5,
    ("freeze", "worker"): 4,
    ("terminate", "worker"): 2,
    ("kill", "controller"): 3,
    ("freeze", "controller"): 2,
    ("kill", "companion"): 2,
    ("freeze", "companion"): 1,
    ("kill", "etcd"): 1,
    ("freeze", "etcd"): 1,
    ("kill", "store"): 2,
    ("freeze", "store"): 1,
    ("kill", "kafka"): 1,
    ("freeze", "kafka"): 1,
    ("rescale", "pipeline"): 6,
} | {(action, link): 1 for action in LINK_ACTIONS for link in LINKS}

# Each computation's jobs at first, and the most that a rescale gives it.
JOBS = {"read": 2, "tally": 3, "rank": 2}
MOST_JOBS = {"read": 4, "tally": 5, "rank": 4}

# In seconds, with weights: within every time-out, past the leases, and past the clients' own.
DURATIONS = {(0.1, 2): 60, (2, 6): 36, (10, 13): 4}


class Fault(NamedTuple):
    number: int
    # Seconds from the start of its round.
    at: float
    action: str
    subject: str
    # A process or a computation. For a link, the process at one end.
    target: str
    seconds: float = 0
    # The processes at a link's other end.
    peers: tuple[str, ...] = ()
    # A delay's milliseconds, or a rescale's jobs.
    amount: int = 0

    def __str__(self):
        what = f"{self.action} {self.target}"
        if self.action == "rescale":
            return f"#{self.number} {what} to {self.amount}"
        if self.subject == "companion":
            what += "'s companion"
        if self.peers:
            what += f" to {','.join(self.peers)}"
        if self.amount:
            what += f" by {self.amount}ms"
        return f"#{self.number} {what}" + (f" for {self.seconds}s" if self.seconds else "")


def rounds(seed, count):
    """A shorter schedule is the start of a longer one."""
    faults = list(islice(_faults(random.Random(f"faults {seed}")), count))
    return [faults[first : first + ROUND] for first in range(0, count, ROUND)]


def _faults(rng):
    jobs, at = dict(JOBS), 0
    for index, (action, subject) in enumerate(_kinds(rng)):
        at = round(at + rng.expovariate(1), 2) if index % ROUND else 0
        if action == "rescale":
            target = rng.choice(list(jobs))
            others = [n for n in range(1, MOST_JOBS[target] + 1) if n != jobs[target]]
            jobs[target] = rng.choice(others)
            yield Fault(index + 1, at, action, subject, target, amount=jobs[target])
            continue
        near, _, far = subject.partition("-")
        names = {"worker": WORKERS, "companion": WORKERS, "controller": CONTROLLERS}
        target = rng.choice(names.get(near, [near]))
        [span] = rng.choices(list(DURATIONS), list(DURATIONS.values()))
        # A companion is started again by its worker.
        seconds = 0 if (action, subject) == ("kill", "companion") else round(rng.uniform(*span), 2)
        amount = rng.choice([20, 100, 400, 1500]) if action == "delay" else 0
        yield Fault(
            index + 1, at, action, subject, target, seconds, _peers(rng, target, far), amount
        )


def _kinds(rng):
    deck = [kind for kind, copies in DECK.items() for _ in range(copies)]
    while True:
        yield from rng.sample(deck, len(deck))


def _peers(rng, target, far):
    others = [worker for worker in WORKERS if worker != target]
    match far:
        case "":
            return ()
        case "worker":
            return (rng.choice(others),)
        case "controllers":
            return CONTROLLERS
        case "all":
            return (*others, *CONTROLLERS, "store", "kafka")
    return (far,)
