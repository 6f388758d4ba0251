import tarfile
from pathlib import Path

import pytest


@pytest.fixture
def project(tmp_path):
    """A project and its store, as the release with store format 1 left them."""
    with tarfile.open(Path(__file__).parent / "0e3d074.tar.xz") as archive:
        archive.extractall(tmp_path / "project", filter="data")
    return tmp_path / "project"
