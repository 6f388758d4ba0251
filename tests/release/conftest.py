import shutil
import tarfile
from functools import cache
from pathlib import Path

import pytest


@cache
def unpacked(commit, folder):
    """Once for a session, since copying a project is several times quicker than unpacking it."""
    with tarfile.open(Path(__file__).parent / f"{commit}.tar.xz") as archive:
        archive.extractall(folder / commit, filter="data")
    return folder / commit


@pytest.fixture
def released(tmp_path, tmp_path_factory):
    """Gives a copy of a project and its store, as the release of that commit left them."""

    def copy(commit):
        return shutil.copytree(unpacked(commit, tmp_path_factory.getbasetemp()), tmp_path / commit)

    return copy
