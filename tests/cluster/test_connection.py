"""What stands between a job and a cluster. No Ray starts here."""

import zipfile

import pytest
import ray
from ray._private.runtime_env.packaging import create_package

from idiomgrid.cluster.connection import connect
from idiomgrid.cluster.train import interface_of
from idiomgrid.errors import StepError
from tests.grids import REPOSITORY


@pytest.mark.parametrize(("address", "message"), [("", "Ray did not start"), ("auto", "RAY_ADDRESS=auto cannot be")])
def test_a_ray_that_dies_at_its_start_gives_a_plain_error(monkeypatch, address, message):
    def die(*_, **__):
        raise Exception("The current node timed out during startup.\nMore lines")

    monkeypatch.setattr(ray, "init", die)
    monkeypatch.setenv("RAY_ADDRESS", address)
    with pytest.raises(StepError, match=f"{message}.*: The current node timed out"), connect():
        pass


def test_gloo_is_given_the_interface_of_the_nodes_address():
    assert interface_of("127.0.0.1") in ("lo", "lo0")
    assert interface_of("no address") is None


def test_a_job_is_sent_its_code_and_settings_and_no_corpus(tmp_path):
    sent = ["jobs/grid.py", "platform/idiomgrid/page.css", "benchmarks/starter/a.png", "mine/b.yaml", "glosses.csv"]
    left = ["corpus/images/a.png", "corpus.zip", "model/model.safetensors", ".git/objects/ab/cd", "tests/a.py"]
    for name in sent + left:
        (tmp_path / "checkout" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "checkout" / name).touch()
    (tmp_path / "checkout/.rayignore").write_bytes((REPOSITORY / ".rayignore").read_bytes())
    create_package(str(tmp_path / "checkout"), tmp_path / "package.zip", include_gitignore=True)
    with zipfile.ZipFile(tmp_path / "package.zip") as package:
        assert sorted(package.namelist()) == sorted(sent)
