import json
from pathlib import Path

import pytest

from tests.release.keys import step_keys

RELEASED = json.loads((Path(__file__).parent / "0e3d074-keys.json").read_text())


@pytest.mark.parametrize("name", RELEASED)
def test_a_shipped_benchmark_keeps_every_released_step(name, project):
    assert set(RELEASED[name]) <= set(step_keys(name, project))
