"""The GPU benchmark, on tiny models. Nothing here depends on a timing."""

import json
import subprocess
import sys

import pytest

from benchmarks.speed.gpu import our_steps, trl_steps
from benchmarks.speed.gpu.__main__ import FAMILIES, HEADLINES
from benchmarks.speed.gpu.workspace import Workspace
from tests.grids import REPOSITORY


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_our_first_loss_is_trls(tmp_path, monkeypatch, family):
    workspace = Workspace(tmp_path, small=True, families=(FAMILIES[family],))
    [ours] = our_steps.each_family(workspace).values()
    # DeepSpeed's variables would make TRL wrap its model for several workers.
    for name in ("RANK", "LOCAL_RANK", "WORLD_SIZE"):
        monkeypatch.delenv(name, raising=False)
    [theirs] = trl_steps.each_family(workspace).values()
    assert ours["losses"][0] == pytest.approx(theirs["losses"][0], rel=0.002)


@pytest.mark.optin
def test_it_ends_in_its_figures():
    pytest.importorskip("lm_eval")
    command = [sys.executable, "-m", "benchmarks.speed.gpu", "--small"]
    figures = json.loads(subprocess.check_output(command, cwd=REPOSITORY).splitlines()[-1])
    assert all(figures[name] > 0 for name in HEADLINES if name != "busy_share")
