"""Public test sets: their layouts, and downloading them from a server on this machine."""

import csv
import hashlib
import threading
from collections import Counter
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from idiomgrid.builtin.choice.sets import SETS, read_public_set
from idiomgrid.errors import InputError
from idiomgrid.spec.data import Data

HEADER = "startphrase,ending1,ending2,labels,valid,qid\n"
FILES = {
    "data/filtered/dev.csv": HEADER + "As oak,Firm.,Weak,0,1,1\nAs jelly,Firm.,Weak,1,1,1\n",
    "data/filtered/train.csv": HEADER + "As oak,Hard,Soft,0,1,2\nAs fog,Hard,Soft,1,1,2\n",
}
SETTINGS = Data(split={"validation": 0})


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Stands in for Fig-QA's repository. Gives its folder, and the paths that were asked for."""
    folder, asked = tmp_path / "sets" / "repository", []
    for name, text in FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            asked.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        sums = {name: hashlib.sha256(text.encode()).hexdigest() for name, text in FILES.items()}
        release = replace(SETS["fig-qa"].release, url=f"http://127.0.0.1:{http.server_port}/", sha256=sums)
        monkeypatch.setitem(SETS, "fig-qa", replace(SETS["fig-qa"], release=release))
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        yield folder, asked
        http.shutdown()


def test_files_are_downloaded_once_with_progress_and_again_if_damaged(server, tmp_path, capsys):
    _, asked = server
    first = read_public_set("fig-qa", None, SETTINGS)
    assert "100%" in capsys.readouterr().err
    assert read_public_set("fig-qa", None, SETTINGS) == first
    assert asked == [f"/{name}" for name in FILES]
    next((tmp_path / "cache").rglob("dev.csv")).write_text("cut short")
    assert read_public_set("fig-qa", None, SETTINGS) == first
    assert len(asked) == 3


def test_a_file_with_another_checksum_is_refused_and_not_kept(server, tmp_path):
    (server[0] / "data/filtered/dev.csv").write_text(HEADER)
    with pytest.raises(InputError, match="wrong SHA-256"):
        read_public_set("fig-qa", None, SETTINGS)
    assert not [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]


def test_a_failed_download_says_what_to_fetch_and_where_to_put_it(server, tmp_path):
    folder, asked = server
    (folder / "data").rename(folder / "gone")
    with pytest.raises(InputError, match="--data") as raised:
        read_public_set("fig-qa", None, SETTINGS)
    for line, (name, text) in zip(raised.value.problems[1:], FILES.items(), strict=True):
        url, target = line.strip().split(" to ")
        assert url == SETS["fig-qa"].release.url + name
        (tmp_path / target).write_text(text, encoding="utf-8")
    assert read_public_set("fig-qa", None, SETTINGS).records
    assert len(asked) == 1


@pytest.mark.parametrize("path", ["..", ".", "data", "data/filtered", "data/filtered/dev.csv"])
def test_with_data_nothing_is_fetched(server, path):
    folder, asked = server
    dataset = read_public_set("fig-qa", folder / path, SETTINGS)
    assert {(one.split, one.context, one.description) for one in dataset.records} == {
        ("test", "As oak.", "Firm.."),
        ("test", "As jelly.", "Weak."),
        ("train", "As fog.", "Soft."),
    }
    assert (asked, list(dataset.warnings)) == ([], [])


def test_a_folder_that_lacks_the_files_or_has_others_is_named(server, tmp_path):
    folder, asked = server
    with pytest.raises(InputError, match=r"lacks data/filtered/dev\.csv of fig-qa"):
        read_public_set("fig-qa", tmp_path, SETTINGS)
    (folder / "data/filtered/dev.csv").write_text(HEADER + "As ice,Cold,Hot,0,1,1\n")
    assert "dev.csv differs" in read_public_set("fig-qa", folder, SETTINGS).warnings[0]
    (folder / "data/filtered/dev.csv").write_text(HEADER + "As ice,Cold,Hot,-1,1,1\n")
    with pytest.raises(InputError, match="row 2: labels is '-1'"):
        read_public_set("fig-qa", folder, SETTINGS)
    assert not asked


def test_addresses_and_checksums_are_those_of_the_published_files(real_data):
    with (real_data / "suite/MANIFEST.tsv").open(encoding="utf-8") as file:
        published = {row["url"]: row["sha256"] for row in csv.DictReader(file, delimiter="\t")}
    ours = {one.release.url + name: sha for one in SETS.values() for name, sha in one.release.sha256.items()}
    assert ours.items() <= published.items()


@pytest.mark.parametrize(
    ("source", "languages", "counts", "paired"),
    [
        ("fig-qa", None, {"en": 1094}, 1094),
        ("mabl", ["Hindi", "kn"], {"hi": 1000, "kn": 1198}, 2178),
        ("impli", None, {"en": 248 + 375}, 0),
        ("semeval-2022", None, {"en": 466, "pt": 273}, 0),
    ],
)
def test_the_real_sets_have_their_published_sizes(real_data, source, languages, counts, paired):
    dataset = read_public_set(source, real_data / "suite", SETTINGS.model_copy(update={"languages": languages}))
    tested = [question for question in dataset.records if question.split == "test"]
    assert Counter(question.language for question in tested) == counts
    assert len({question.id for question in dataset.records}) == len(dataset.records)
    assert sum(bool(question.pair) for question in tested) == paired
    assert 0.4 < sum(question.answer for question in tested) / len(tested) < 0.6
    assert not [warning for warning in dataset.warnings if "differs" in warning or "linked" in warning]
    if source == "semeval-2022":
        assert {one.description for one in tested if one.id == "3652"} == {"literally"}, "its label is 1"
    if source == "impli":
        [storm, *_] = [one for one in tested if "How have you calmed the storm?" in one.options]
        assert "succeeded" in storm.description


def test_a_limit_applies_to_each_split_and_keeps_pairs(real_data):
    records = read_public_set("fig-qa", real_data / "suite", SETTINGS.model_copy(update={"limit": 100})).records
    assert Counter(question.split for question in records) == pytest.approx({"train": 100, "test": 100}, abs=2)
    assert set(Counter(question.pair for question in records if question.split == "test").values()) == {2}
