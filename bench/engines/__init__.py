"""An engine turns a job into processes that run it to the end of its input."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import psutil


@dataclass(frozen=True)
class Job:
    workload: Path
    """The workload's folder."""
    scratch: Path
    """An empty folder for the engine's state, and its working directory."""
    variables: dict[str, str]
    """`KAFKA`, `INPUT`, `OUTPUT` and `EVENTS`. They are also in the process's environment."""
    warm_up: dict[str, str] | None = None
    """The same for a smaller input, which a JVM may run first."""


@dataclass(frozen=True)
class Run:
    command: list[str]
    """Runs the job, or hands it to `servers`."""
    servers: list[psutil.Process] = field(default_factory=list)
    store: psutil.Process | None = None
    """A database server. Its CPU time counts, with its children's, and its memory does not."""
    is_done: Callable[[], bool] = lambda: True
    """Asked once the command has exited."""
    conflates: bool = False
    """It may leave out a running result that a later one replaces."""
    holds_output: bool = False
    """It writes long after it computes, so its output does not show how far it has come."""
    warms_up: bool = False
    """It then makes the file `warm`, and begins the job when that has been removed."""


class Engine(Protocol):
    def prepared(self, job: Job) -> AbstractContextManager[Run]:
        """Does whatever should not be measured, and gives what should be."""
        ...
