import json
import shutil

import pytest

from idiomgrid.errors import InputError
from idiomgrid.store import artifacts
from idiomgrid.store.artifacts import FORMAT_VERSION, DamagedArtifactError, Store
from idiomgrid.store.files import file_digest


def make(store, text, partial=False):
    with store.create("key", {}) as draft:
        (draft.folder / "file").write_text(text)
        draft.partial = partial


def test_an_artifact_appears_whole_or_not_at_all(tmp_path):
    store = Store(tmp_path)
    with pytest.raises(ZeroDivisionError), store.create("key", {}) as draft:
        (draft.folder / "file").write_text("half")
        assert not store.has("key")
        raise ZeroDivisionError
    assert not store.has("key")
    assert not list(tmp_path.rglob("file"))


def test_of_two_jobs_making_one_artifact_the_first_to_finish_wins(tmp_path):
    with Store(tmp_path).create("key", {}) as slower:
        (slower.folder / "file").write_text("slower")
        make(Store(tmp_path), "faster")
    assert [path.read_text() for path in tmp_path.rglob("file")] == ["faster"]
    assert (Store(tmp_path).open("key") / "file").read_text() == "faster"


def test_a_partial_artifact_is_usable_until_a_later_one_replaces_it(tmp_path):
    store = Store(tmp_path)
    make(store, "some", partial=True)
    assert not store.has("key")
    assert (store.open("key") / "file").read_text() == "some"
    make(store, "all")
    assert [path.read_text() for path in tmp_path.rglob("file")] == ["all"]


@pytest.mark.parametrize("damage", ["wxole", "who", None])
def test_damage_is_noticed_and_the_artifact_can_be_made_again(tmp_path, damage):
    make(Store(tmp_path), "whole")
    [file] = tmp_path.rglob("file")
    file.write_text(damage) if damage else file.unlink()
    before = sorted(tmp_path.rglob("*"))
    with pytest.raises(DamagedArtifactError, match=f"{file} is damaged"):
        Store(tmp_path).open("key")
    assert sorted(tmp_path.rglob("*")) == before, "reading deletes nothing"
    store = Store(tmp_path, repairs=True)
    with pytest.raises(DamagedArtifactError):
        store.open("key")
    assert not store.has("key")
    make(store, "whole")
    assert (store.open("key") / "file").read_text() == "whole"


def test_a_store_of_a_later_format_is_refused(tmp_path):
    Store(tmp_path).initialise()
    assert json.loads((tmp_path / "store.json").read_text()) == {"format": FORMAT_VERSION}
    (tmp_path / "store.json").write_text(json.dumps({"format": FORMAT_VERSION + 1}))
    with pytest.raises(InputError, match="newer idiomgrid"):
        Store(tmp_path)


def test_colleagues_can_read_weights_as_they_can_any_other_file(tmp_path):
    (tmp_path / "plain").touch()
    with Store(tmp_path).create("key", {}) as draft:
        (draft.folder / "weights").touch(mode=0o600)
    assert (Store(tmp_path).open("key") / "weights").stat().st_mode == (tmp_path / "plain").stat().st_mode


def test_features_are_hashed_again_only_when_their_files_have_changed(tmp_path, monkeypatch):
    with Store(tmp_path / "made").create("encode-key", {}) as draft:
        (draft.folder / "features").write_text("sound")
    shutil.copytree(tmp_path / "made", tmp_path / "copied", copy_function=shutil.copyfile)
    hashed = []
    monkeypatch.setattr(artifacts, "file_digest", lambda path: hashed.append(path) or file_digest(path))
    for folder in ("made", "made", "copied", "copied"):
        file = Store(tmp_path / folder, repairs=True).open("encode-key") / "features"
    assert hashed == [file]
    file.write_text("wrong")
    with pytest.raises(DamagedArtifactError):
        Store(tmp_path / "copied").open("encode-key")
