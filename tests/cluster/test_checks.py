"""The checks in benchmarks/speed, small. Nothing here depends on a timing."""

import json
import subprocess
import sys

import pytest

from benchmarks.speed.architectures import CONFIGS
from tests.grids import REPOSITORY


@pytest.mark.slow
@pytest.mark.parametrize("name", CONFIGS)
def test_the_gpu_check_passes_on_tiny_models(name):
    from benchmarks.speed.gpu_check import check

    found = check(name, small=True)
    assert found["problems"] == []
    assert found["losses"][0] == pytest.approx(found["trl_losses"][0], rel=0.01)


@pytest.mark.optin
def test_requests_to_the_store_grow_no_faster_than_the_cells():
    def rehearsal(seeds):
        command = [sys.executable, "-m", "benchmarks.speed.rehearsal", f"--seeds={seeds}", "--scale=0.005"]
        return json.loads(subprocess.check_output(command, cwd=REPOSITORY).splitlines()[-1])

    few, many = rehearsal(1), rehearsal(10)
    assert (few["cells"], many["cells"]) == (18, 180)
    assert few["store_requests"] < many["store_requests"] <= 10 * few["store_requests"]
