import pytest

from idiomgrid.data import embedded
from tests.data.hub import serving_hub


@pytest.fixture(autouse=True)
def own_cache_of_pictures(monkeypatch, tmp_path_factory):
    monkeypatch.setattr(embedded, "user_cache_path", lambda name: tmp_path_factory.getbasetemp() / name)


@pytest.fixture
def hub(monkeypatch, tmp_path_factory):
    with serving_hub(monkeypatch, tmp_path_factory.mktemp("hub")) as served:
        yield served
