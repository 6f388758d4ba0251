"""Public test sets: their layouts, and downloading them from a server on this machine."""

import csv
import hashlib
import json
import re
import shutil
import threading
from collections import Counter
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import quote

import pytest
from PIL import Image

from idiomgrid.cli import main
from idiomgrid.data import downloads
from idiomgrid.data.stored import content_digest
from idiomgrid.errors import InputError
from idiomgrid.pipeline.grid import Grid, find_document
from idiomgrid.pipeline.importing import Source
from idiomgrid.spec.shipped import SHIPPED
from idiomgrid.store.artifacts import Store

HEADER = "startphrase,ending1,ending2,labels,valid,qid\n"
FILES = {
    "data/filtered/dev.csv": HEADER + "As oak,Firm.,Weak,0,1,1\nAs jelly,Firm.,Weak,1,1,1\n",
    "data/filtered/train.csv": HEADER + "As oak,Hard,Soft,0,1,2\nAs fog,Hard,Soft,1,1,2\n",
}


def read(name, path=None, **data):
    overrides = {f"data.{key}": value for key, value in (data | {"path": path and str(path)}).items()}
    return Source("choice", Grid(find_document(str(name)), overrides).settings().data).dataset


class Requests(list):
    """The paths that were asked for, and how the server answers."""

    cut_after, takes_ranges = None, True

    def __init__(self):
        self.starts = []
        self.refusals = []
        """The status and headers of the next answers. None serves the file."""


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Stands in for Fig-QA's repository. Gives its folder, the paths that were asked for, and a benchmark."""
    folder, asked = tmp_path / "sets" / "repository", Requests()
    for name, text in FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            if not (path := Path(self.translate_path(self.path))).is_file():
                self.send_error(404)
                return
            if asked.refusals and (refusal := asked.refusals.pop(0)):
                self.send_response(refusal[0])
                for header in refusal[1].items():
                    self.send_header(*header)
                self.end_headers()
                return
            start = int(self.headers.get("Range", "bytes=0-")[6:-1]) if asked.takes_ranges else 0
            content = path.read_bytes()[start:]
            asked.starts.append(start)
            self.send_response(206 if start else 200)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content[: asked.cut_after])

        def log_request(self, *_):
            asked.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        files = [{"name": name, "sha256": hashlib.sha256(text.encode()).hexdigest()} for name, text in FILES.items()]
        content = find_document("fig-qa").content()
        content["data"] |= {"url": f"http://127.0.0.1:{http.server_port}/", "files": files}
        content["data"]["reader"] = str(SHIPPED / content["data"]["reader"])
        (tmp_path / "fig-qa.yaml").write_text(json.dumps(content))
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        yield folder, asked, tmp_path / "fig-qa.yaml"
        http.shutdown()


def test_files_are_downloaded_once_with_progress_and_again_if_damaged(server, tmp_path, capsys):
    _, asked, _ = server
    first = read(server[2])
    assert "100%" in capsys.readouterr().err
    assert read(server[2]) == first
    assert asked == [f"/{name}" for name in FILES]
    next((tmp_path / "cache").rglob("dev.csv")).write_text("cut short")
    assert read(server[2]) == first
    assert len(asked) == 3


def test_a_rate_limit_is_waited_out_and_a_lasting_one_is_named(server, monkeypatch):
    folder, asked, benchmark = server
    waits = []
    monkeypatch.setattr(downloads._receive.retry, "sleep", waits.append)
    asked.refusals = [(429, {})] * 9
    with pytest.raises(InputError, match="429 Too Many Requests"):
        read(benchmark)
    assert waits == [1, 2, 4, 8, 16, 32, 60, 60]
    waits.clear()
    asked.refusals = [None, (429, {"Retry-After": "7"}), (503, {})]
    assert read(benchmark).records == read(benchmark, folder).records
    assert waits == [7, 2]


def test_a_file_with_another_checksum_is_refused_and_not_kept(server, tmp_path):
    (server[0] / "data/filtered/dev.csv").write_text(HEADER)
    with pytest.raises(InputError, match="wrong SHA-256"):
        read(server[2])
    assert not [path for path in (tmp_path / "cache").rglob("*") if path.is_file() and path.suffix != ".lock"]


def test_a_failed_download_says_what_to_fetch_and_where_to_put_it(server, tmp_path):
    folder, asked, _ = server
    (folder / "data").rename(folder / "gone")
    with pytest.raises(InputError, match="--data") as raised:
        read(server[2])
    for line, (name, text) in zip(raised.value.problems[2:], FILES.items(), strict=True):
        url, target = line.strip().split(" to ")
        assert url == json.loads(server[2].read_text())["data"]["url"] + name
        (tmp_path / target).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / target).write_text(text, encoding="utf-8")
    assert read(server[2]).records
    assert len(asked) == 1


@pytest.mark.parametrize("path", ["..", ".", "data", "data/filtered", "data/filtered/dev.csv"])
def test_with_data_nothing_is_fetched(server, path):
    folder, asked, _ = server
    dataset = read(server[2], folder / path)
    assert {(one.split, one.context, one.description) for one in dataset.records} == {
        ("test", "As oak.", "Firm.."),
        ("test", "As jelly.", "Weak."),
        ("train", "As fog.", "Soft."),
    }
    assert (asked, list(dataset.warnings)) == ([], [])


def test_a_folder_that_lacks_the_files_or_has_others_is_named(server, tmp_path):
    folder, asked, _ = server
    (tmp_path / "empty").mkdir()
    with pytest.raises(InputError, match=r"lacks data/filtered/dev\.csv of fig-qa"):
        read(server[2], tmp_path / "empty")
    (folder / "data/filtered/dev.csv").write_text(HEADER + "As ice,Cold,Hot,0,1,1\n")
    assert "dev.csv differs" in read(server[2], folder).warnings[0]
    (folder / "data/filtered/dev.csv").write_text(HEADER + "As ice,Cold,Hot,-1,1,1\n")
    with pytest.raises(InputError, match="row 2: labels is '-1'"):
        read(server[2], folder)
    assert not asked


def test_addresses_and_checksums_are_those_of_the_published_files(real_data):
    with (real_data / "suite/MANIFEST.tsv").open(encoding="utf-8") as file:
        published = {row["url"]: row["sha256"] for row in csv.DictReader(file, delimiter="\t")}
    sets = [cell.settings.data for cell in Grid(find_document("suite")).cells()]
    ours = {data.url + quote(file.name): file.sha256 for data in sets if data.url for file in data.files}
    for data in (data for data in sets if data.checksums):
        ours |= {data.url + quote(line[66:]): line[:64] for line in data.checksums.read_text().splitlines()}
    assert len(ours) == 15 + 10 + 1008 + 100 and ours.items() <= published.items()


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
    dataset = read(source, real_data / "suite", languages=languages)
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
    records = read("fig-qa", real_data / "suite", limit=100).records
    assert Counter(question.split for question in records) == pytest.approx({"train": 100, "test": 100}, abs=1)
    assert set(Counter(question.pair for question in records if question.split == "test").values()) == {2}


def test_a_sample_spreads_over_expressions_and_lies_within_a_larger_one(real_data):
    small, large = (read("semeval-2022", real_data / "suite", limit=limit).records for limit in (10, 60))
    tested = [question for question in small if question.split == "test"]
    assert len(tested) == len({question.idiom for question in tested}) == 10
    assert {question.language for question in tested} == {"en", "pt"} and set(small) < set(large)


def test_data_source_takes_a_benchmarks_data_but_not_its_choice_of_rows(server, tmp_path):
    mine = tmp_path / "mine.yaml"
    mine.write_text("{task: choice, data: {source: fig-qa.yaml}, models: [a/b], variants: [zero_shot]}")
    assert read(mine, server[0], **{"split.validation": 0}).records == read(server[2], server[0]).records
    assert Grid(find_document(str(mine))).settings().data.split.validation == 0.2
    with pytest.raises(InputError, match="has a set of its own"):
        read("impli", source="fig-qa")
    with pytest.raises(InputError, match="for another task, explain"):
        read(mine, source="quickstart")


NESTED = [
    {"task": {"stem": "As ice", "choices": ["Cold", "Hot"], "key": "A"}},
    {"task": {"stem": "As fire", "choices": ["Cold", "Hot"], "key": "B"}},
]


@pytest.mark.parametrize("options", ["0.task.choices", ["0.task.choices.0", "0.task.choices.1"]])
def test_a_users_test_set_is_one_file(server, tmp_path, options):
    folder, _, shipped = server
    (folder / "set.json").write_text(text := json.dumps([{"0": entry} for entry in NESTED]))
    data = {
        "url": json.loads(shipped.read_text())["data"]["url"],
        "files": [{"name": "set.json", "sha256": hashlib.sha256(text.encode()).hexdigest(), "split": "test"}],
        "columns": {"context": "0.task.stem", "options": options, "answer": "0.task.key"},
    }
    mine = tmp_path / "mine.yaml"
    mine.write_text(json.dumps({"task": "choice", "data": data, "models": ["a/b"], "variants": ["zero_shot"]}))
    found = {(one.context, one.description, one.split) for one in read(mine).records}
    assert found == {("As ice", "Cold", "test"), ("As fire", "Hot", "test")}
    with pytest.raises(InputError, match=r"there is no column '0\.task\.stm'"):
        read(mine, **{"columns.context": "0.task.stm"})


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("yield 1 / 0", "(?s)mine.py: its read.files. failed.*line 2.*ZeroDivisionError"),
        ("yield ['a']", "must yield a dict for each row"),
        ("yield dict(context='c', options=['a', 'b'], answer='z', where='page 3')", "page 3: 'z' names none"),
    ],
)
def test_a_readers_mistakes_are_named(server, tmp_path, body, message):
    (tmp_path / "mine.py").write_text(f"def read(files):\n    {body}\n")
    with pytest.raises(InputError, match=message):
        read(server[2], server[0], reader="mine.py")


def test_a_download_that_is_cut_off_is_not_used_and_is_resumed(server, tmp_path):
    folder, asked, benchmark = server
    asked.cut_after = 20
    with pytest.raises(InputError, match="run again to resume"):
        read(benchmark)
    assert not list((tmp_path / "cache").rglob("*.csv"))
    asked.cut_after = None
    assert read(benchmark).records == read(benchmark, folder).records
    assert asked.starts == [0, 20, 40, 60, 0]


@pytest.mark.parametrize("takes_ranges", [True, False])
def test_a_part_that_was_altered_is_fetched_afresh(server, tmp_path, takes_ranges):
    folder, asked, benchmark = server
    asked.takes_ranges = takes_ranges
    part = tmp_path / "cache/idiomgrid/fig-qa/data/filtered/dev.csv.part"
    part.parent.mkdir(parents=True)
    part.write_text("other")
    assert read(benchmark).records == read(benchmark, folder).records


def test_pictures_are_downloaded_with_their_table_and_a_broken_one_is_named_by_row(server, tmp_path):
    folder, _, shipped = server
    for name, colour in (("a b.png", "red"), ("c.png", "blue")):
        Image.new("RGB", (4, 4), colour).save(folder / name)
    (folder / "t.csv").write_text("context,option1,option2,answer\nRed?,a b.png,c.png,A\n")
    sums = {name: hashlib.sha256((folder / name).read_bytes()).hexdigest() for name in ("a b.png", "c.png", "t.csv")}
    (tmp_path / "sums").write_text("".join(f"{sha}  {name}\n" for name, sha in sums.items()))
    files = [{"name": "t.csv", "sha256": sums["t.csv"], "split": "test"}]
    dataset = read(shipped, files=files, checksums="sums", reader=None)
    [question] = dataset.records
    assert Image.open(dataset.pictures[question.option_images[question.answer]]).getpixel((0, 0)) == (255, 0, 0)
    assert ".png" not in question.model_dump_json() + str(question.columns)
    (folder / "c.png").write_bytes(b"broken")
    data = Grid(find_document(str(shipped)), {"data": {"files": files, "path": str(folder)}}).settings().data
    with pytest.raises(InputError, match=r"t\.csv, row 2: picture .*c\.png is broken"):
        Source("choice", data).import_into(Store(tmp_path / "store"))


def test_plan_downloads_nothing_and_a_suite_leaves_out_what_is_not_there(server, tmp_path, capsys):
    folder, asked, benchmark = server
    suite = tmp_path / "mine.yaml"
    suite.write_text("{include: [fig-qa.yaml, admire-choice], models: [a/b], variants: [zero_shot]}")

    def plan(name, *options):
        assert main(["plan", str(name), "--json", "--out", str(tmp_path / "store"), *options]) == 0
        output, errors = capsys.readouterr()
        return [cell["benchmark"] for cell in json.loads(output)["cells"]], errors.splitlines()

    assert plan(benchmark) == ([], ["fig-qa left out: fig-qa is not downloaded yet; `idiomgrid run` will fetch it"])
    cells, [line] = plan(suite, "--data", str(folder))
    assert cells == ["mine/fig-qa"] and line.startswith(f"mine/admire-choice left out: {folder}: lacks")
    assert not asked


@pytest.mark.parametrize(
    ("name", "data", "items", "options", "pictures"),
    [
        ("columbus", {"subset": "text"}, 637, 4, 1),
        ("columbus", {"subset": "icon"}, 371, 4, 1),
        ("implication", {"languages": ["zh"]}, 50, 6, 1),
        ("admire-choice", {}, 100, 5, 5),
        ("bluck", {}, 198 + 47, 4, 0),
        ("narratives", {"subset": "simile"}, 376, 2, 0),
    ],
)
def test_the_further_sets_have_their_published_sizes(real_data, name, data, items, options, pictures):
    dataset = read(name, real_data, **data)
    tested = [question for question in dataset.records if question.split == "test"]
    assert Counter((len(one.options), len(one.picture_names)) for one in tested) == {(options, pictures): items}
    assert not [warning for warning in dataset.warnings if "differs" in warning]
    if name == "columbus":
        assert all(question.description == question.idiom for question in tested)
    if name == "admire-choice":
        [dress] = [question for question in tested if question.idiom == "fancy dress"]
        assert dataset.pictures[dress.option_images[dress.answer]].name == "65755309474.png"


def test_thai_questions_cannot_be_solved_from_their_options(real_data):
    questions = read("thai-idioms", real_data / "suite").records
    assert len(questions) > 250
    assert not [one for one in questions if re.search("[ก-๛]|abstract noun|form of", one.description)]
    for pick in (max, min):
        assert 4 * sum(pick(one.options, key=len) == one.description for one in questions) == len(questions)
    assert set(Counter(one.answer for one in questions).values()) == {len(questions) / 4}
    assert {one.description for one in questions if one.context == "เพื่อนตาย"} <= {"true friend"}


def test_renaming_columbus_changes_nothing(real_data, tmp_path):
    original, images = real_data / "suite/columbus", "results/benchmark/images"
    puzzles, keys = json.loads((original / "benchmark.json").read_text())[:40], []
    for folder in (tmp_path / "named", tmp_path / "numbered"):
        (folder / images).mkdir(parents=True)
        names = [one["image"] if folder.name == "named" else f"{99 - at}.png" for at, one in enumerate(puzzles)]
        for one, name in zip(puzzles, names, strict=True):
            shutil.copy(original / images / one["image"], folder / images / name)
        renamed = [one | {"image": name} for one, name in zip(puzzles, names, strict=True)]
        (folder / "benchmark.json").write_text(json.dumps(renamed))
        keys.append(content_digest(read("columbus", folder, limit=10)))
    assert keys[0] == keys[1]
