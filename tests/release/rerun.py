"""Runs a project's benchmarks without Ray: `python -m tests.release.rerun PROJECT NAME...`.

It is a process of its own, since the model cache is named by the environment before transformers is imported.
"""

import os
import subprocess
import sys
from pathlib import Path

from tests import grids


def run_benchmarks(project, names, environment):
    command = [sys.executable, "-m", "tests.release.rerun", str(project), *names]
    done = subprocess.run(command, env=os.environ | environment, cwd=grids.REPOSITORY, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def run_commands(project, names, environment):
    """`idiomgrid run` for each benchmark in turn, in one process, so that torch is imported once."""
    script = """
import sys
from idiomgrid.cli import main
for name in sys.argv[2:]:
    assert main(["run", f"{sys.argv[1]}/{name}.yaml", "--out", f"{sys.argv[1]}/store"]) == 0, name
"""
    command = [sys.executable, "-c", script, str(project), *names]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    for name in sys.argv[2:]:
        grids.run_here(folder / f"{name}.yaml", folder / "store")
