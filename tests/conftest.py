import gc
import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
# Tests run side by side, and threads that spin while they wait would starve each other.
os.environ["OMP_WAIT_POLICY"] = "passive"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A test that reads the real data sets is slow. This comes before `-m` chooses among the tests."""
    for item in items:
        if "real_data" in item.fixturenames:
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="module", autouse=True)
def frozen_libraries():
    """Each step ends with a full garbage collection, which would go through all of torch's and transformers' objects.

    What is alive when a file's tests begin is therefore left out of later collections. That is done again for each
    file, since libraries are imported as they are needed.
    """
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("IDIOMGRID_TEST_DATA"):
        pytest.skip("IDIOMGRID_TEST_DATA does not name the folder of real data")
    return Path(os.environ["IDIOMGRID_TEST_DATA"]).resolve()


@pytest.fixture(scope="session")
def reasoning_model(tmp_path_factory):
    from tests import tiny

    return tiny.reasoning_lm(tmp_path_factory.mktemp("reasoning"))
