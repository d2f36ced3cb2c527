"""The Helm chart and the Compose file, as their own tools read them."""

import functools
import json
import os
import subprocess
from pathlib import Path
from typing import Any

from driver import CHECKOUT

DEPLOY = CHECKOUT / "deploy"
CHART = DEPLOY / "helm/tailrace"
EXAMPLE = DEPLOY / "example/pipeline.yaml"


@functools.cache
def tool(name: str) -> Path:
    """The pinned `helm` or `docker-compose`."""
    command = ["bash", "-c", "source scripts/cache.sh && chart_tools"]
    return Path(subprocess.check_output(command, cwd=CHECKOUT, text=True).strip(), "bin", name)


def compose_services(**variables: str) -> dict[str, Any]:
    command = [tool("docker-compose"), "-f", DEPLOY / "compose.yaml", "config", "--format", "json"]
    return json.loads(subprocess.check_output(command, env=os.environ | variables))["services"]
