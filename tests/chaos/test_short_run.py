"""A short run, of which `make chaos` is the long one.

Its check of progress needs a machine that can outrun the feed, so it runs beside no other test.
"""

import os
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
# Its first 15 faults are brief and varied, and leave out Kafka's slow restart.
SEED = 15542


def test_fifteen_faults_change_no_output():
    options = ["--binary", os.environ["TAILRACE_TEST_BINARY"], "--seed", str(SEED)]
    command = [sys.executable, HERE / "main.py", *options, "--faults", "15", "--catch-up", "120"]
    env = os.environ | {"PYTHONPATH": str(HERE.parent / "e2e")}
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as chaos:
        try:
            report = chaos.stdout.read()
        except BaseException:
            # Unlike a kill, this lets it end its servers.
            chaos.terminate()
            raise
    assert chaos.returncode == 0, report
    assert "Faults: 15 in" in report
    assert "tally" in report.partition("Spilled state read back by:")[2].splitlines()[0], report
