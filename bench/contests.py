"""For each workload, the engines that run it and the bars that they are held to."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from engines import Engine, flink, functions, python_flink, quix
from engines.tailrace import Tailrace, TailraceCluster
from workloads import LargeState, RunningSum, Tumbling, Workload


@dataclass(frozen=True)
class Ratio:
    """One engine's events a CPU-second must be at least `least` times the best of the others'."""

    engine: str
    others: tuple[str, ...]
    least: float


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


PYTHON_PEERS = ("quix", "pyflink")

CONTESTS = {
    Tumbling.name: Contest(
        Tumbling,
        ours={"tailrace": Tailrace, "tailrace-cluster": TailraceCluster},
        peers=flink.VARIANTS,
        defaults=["tailrace", "flink"],
        bars=[Ratio("tailrace-cluster", ("tailrace",), 0.5)],
    ),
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
    ),
}
