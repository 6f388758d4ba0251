import tarfile
from pathlib import Path

import pytest


@pytest.fixture
def released(tmp_path):
    """Unpacks a project and its store, as the release of that commit left them."""

    def unpack(commit):
        with tarfile.open(Path(__file__).parent / f"{commit}.tar.xz") as archive:
            archive.extractall(tmp_path / commit, filter="data")
        return tmp_path / commit

    return unpack
