"""For each workload, the engines that run it and the bars that they are held to."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from engines import Engine, flink, functions, python_flink, quix, streams
from engines.tailrace import Tailrace, TailraceCluster
from workloads import (
    Filter,
    Hopping,
    LargeState,
    RunningAggregate,
    RunningSum,
    Session,
    Tumbling,
    Workload,
)


@dataclass(frozen=True)
class Ratio:
    """One engine's events a CPU-second must be at least `least` times the best of the others'."""

    engine: str
    others: tuple[str, ...]
    least: float
    most_memory: float | None = None
    """Its peak, as a share of the least of theirs."""


@dataclass(frozen=True)
class Contest:
    workload: type[Workload]
    ours: Mapping[str, Callable[[Path, list[Path]], Engine]]
    """Each is made from a binary and overlays."""
    peers: Mapping[str, Engine]
    defaults: list[str]
    bars: list[Ratio] = field(default_factory=list)
    peer_events: int | None = None
    """By default a slow peer gets only so many. Its steady rate leaves out its start-up."""
    warm_up: int | None = None
    """A JVM first runs the job, unmeasured, with this many times fewer events and keys."""


PYTHON_PEERS = ("quix", "pyflink")


def on_bids(workload: type[Workload], least: float, chosen: tuple[Engine, Engine]) -> Contest:
    peers = dict(zip(("flink", "streams"), chosen, strict=True))
    return Contest(
        workload,
        ours={"tailrace": Tailrace, "tailrace-cluster": TailraceCluster},
        peers=flink.VARIANTS | streams.VARIANTS | peers,
        defaults=["tailrace", *peers],
        bars=[
            Ratio("tailrace", tuple(peers), least, most_memory=0.25),
            Ratio("tailrace-cluster", ("tailrace",), 0.5),
        ],
        warm_up=10,
    )


CACHING = streams.Streams(streams.IN_MEMORY | streams.CACHED, suppresses=True, heap="3g")
CACHED_ROCKSDB = streams.Streams(streams.CACHED, suppresses=True, heap="4g")
ON_CLOSE = partial(streams.Streams, streams.IN_MEMORY)

ON_BIDS = [
    on_bids(Filter, 2, (flink.Flink(heap="512m"), streams.Streams(heap="128m"))),
    on_bids(RunningAggregate, 5, (flink.Flink(flink.LARGE_MINI_BATCH, heap="3g"), CACHING)),
    on_bids(Tumbling, 5, (flink.Flink(heap="1g"), ON_CLOSE(heap="1g"))),
    on_bids(Hopping, 4, (flink.Flink(heap="2g"), ON_CLOSE(heap="3g"))),
    # The session store in memory searches all of a gap's end times for each event.
    on_bids(Session, 4, (flink.Flink(heap="4g"), CACHED_ROCKSDB)),
]

CONTESTS = {
    **{contest.workload.name: contest for contest in ON_BIDS},
    RunningSum.name: Contest(
        RunningSum,
        ours={"aggregate": functions.Aggregate, **functions.VARIANTS},
        peers={**quix.VARIANTS, **python_flink.VARIANTS},
        defaults=["aggregate", "python-batch", *functions.LANGUAGES, *PYTHON_PEERS],
        bars=[
            Ratio("python", PYTHON_PEERS, 2),
            Ratio("python-batch", PYTHON_PEERS, 5),
            Ratio("rust", ("aggregate",), 0.5),
            *(Ratio(language, ("rust",), 0.5) for language in ("go", "java", "cpp")),
        ],
        peer_events=1_000_000,
    ),
    # Each engine has 1 GiB in all, and the kernel's page cache.
    LargeState.name: Contest(
        LargeState,
        ours={"tailrace": partial(Tailrace, memory="896MiB")},
        peers=flink.ON_ROCKSDB,
        defaults=["tailrace", "flink-rocksdb"],
        bars=[Ratio("tailrace", ("flink-rocksdb",), 1.5)],
        warm_up=30,
    ),
}
