"""A bar is a module that measures something of a cluster, and says whether it is good enough."""

from argparse import ArgumentParser, Namespace
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

MIB = 1 << 20
# On top of a worker's budget: the program, its threads' stacks, and what the allocator keeps.
OVERHEAD_MIB = 128
# The same where state spills, which keeps the store's and the allocator's own buffers full.
SPILLING_OVERHEAD_MIB = 256


@dataclass(frozen=True)
class Figure:
    text: str
    passed: bool | None
    """None for a peer's figure, which has no bar."""


class Bar(Protocol):
    def add_options(self, parser: ArgumentParser) -> None: ...

    def measure(self, binary: Path, scratch: Path, options: Namespace) -> list[Figure]: ...
