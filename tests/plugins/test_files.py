import os
import pickle
from pathlib import Path

import pytest

from idiomgrid.errors import InputError
from idiomgrid.spec.base import Settings, digest
from idiomgrid.spec.file import File, dump_keeping_files


class Options(Settings):
    glosses: list[File]
    width: int = 2


def options_in(folder, text):
    folder.mkdir(exist_ok=True)
    (folder / "glosses.csv").write_text(text, encoding="utf-8")
    return Options.model_validate({"glosses": ["glosses.csv"]}, context={"folders": [folder]})


def test_a_file_is_hashed_by_its_content_and_not_its_place(tmp_path):
    first, moved, edited = (
        digest(dump_keeping_files(options_in(tmp_path / name, text))) for name, text in ["ax", "bx", "cy"]
    )
    assert first == moved != edited


def test_a_file_is_read_where_its_path_is_lacking(tmp_path):
    sent = pickle.dumps(dump_keeping_files(options_in(tmp_path, "ग,x")))
    (tmp_path / "glosses.csv").unlink()
    [file] = Options.model_validate(pickle.loads(sent)).glosses
    assert file.read_text() == Path(os.fspath(file)).read_text(encoding="utf-8") == "ग,x"


def test_stored_settings_never_give_another_content(tmp_path):
    stored = Options.model_validate(options_in(tmp_path, "old").model_dump(mode="json"))
    assert stored.glosses[0].read_text() == "old"
    (tmp_path / "glosses.csv").write_text("new")
    with pytest.raises(InputError, match="has changed"):
        stored.glosses[0].read_text()


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(ValueError, match=f"there is no file {tmp_path}/absent.csv"):
        Options.model_validate({"glosses": ["absent.csv"]}, context={"folders": [tmp_path]})
