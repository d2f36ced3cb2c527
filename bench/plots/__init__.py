"""Plots, drawn in an environment of their own so that nothing else has to install Matplotlib."""

import json
import subprocess
from collections.abc import Callable
from pathlib import Path

import checkout

HERE = Path(__file__).parent


def plotter(name: str, path: Path | None) -> Callable[[object], object]:
    """Installs what it needs at once, since failing after a long run would waste the run."""
    if path is None:
        return lambda _: None
    command = [checkout.python("plot", HERE / "requirements.txt"), HERE / f"{name}.py", path]
    return lambda data: subprocess.run(command, input=json.dumps(data), text=True, check=True)
