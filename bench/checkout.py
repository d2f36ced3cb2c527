"""What the benchmark takes from the rest of the repository."""

import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def jars(name: str, pom: Path) -> Path:
    """The folder that holds the dependencies of `pom`, fetched the first time."""
    return _cached("jars", name, str(pom))


def python(name: str, pins: Path) -> Path:
    """The interpreter of an environment with the packages in `pins`, made the first time."""
    return _cached("pinned_environment", name, str(pins)) / "bin/python"


def postgres_program(name: str) -> Path:
    return _cached("postgres_programs") / name


def release_binary() -> Path:
    subprocess.run(["cargo", "build", "--release", "--locked"], cwd=ROOT, check=True)
    return _cached("built_binary", "release")


def _cached(*call: str) -> Path:
    command = ["bash", "-c", 'source "$0" && "$@"', str(ROOT / "scripts/cache.sh"), *call]
    return Path(subprocess.check_output(command, text=True).strip())
