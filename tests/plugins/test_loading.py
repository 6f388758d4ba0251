import pickle
import subprocess
import sys

import pytest

from idiomgrid.api.method import METHODS
from idiomgrid.api.metrics.registry import METRICS
from idiomgrid.data.text import read_text
from idiomgrid.errors import InputError
from idiomgrid.plugins import PluginFile, PluginFiles
from tests import grids

BOTH = """import idiomgrid
import math

SCALE = 2
LIMITS = {"width": 4}
LIMITS.update(depth=1)

def gap(text):
    return math.sqrt(len(text))

@idiomgrid.metric("mine")
def mine(prediction, item):
    return SCALE * gap(prediction)

@idiomgrid.method("own")
class Own(idiomgrid.GenerativeMethod):
    width = LIMITS["width"]
"""


def load(source, name="mine.py"):
    PluginFiles((PluginFile(name, source),)).load()
    return METRICS.origin("mine"), METHODS.origin("own")


@pytest.mark.parametrize(
    ("old", "new", "changed"),
    [
        ("SCALE * gap", "SCALE + gap", (True, False)),
        ("math.sqrt", "math.log", (True, False)),
        ("SCALE = 2", "SCALE = 3", (True, False)),
        ('width = LIMITS["width"]', 'width = LIMITS["depth"]', (False, True)),
        ("depth=1", "width=1", (True, True)),
        ("import math", "import math\nimport re\n\n# A remark.", (False, False)),
    ],
)
def test_an_edit_changes_only_the_plugins_behind_which_it_lies(old, new, changed):
    before, after = load(BOTH), load(BOTH.replace(old, new), "renamed.py")
    assert tuple(first != second for first, second in zip(before, after, strict=True)) == changed


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (BOTH + "import absent_library", "mine.py, line 18 cannot be loaded: ModuleNotFoundError"),
        (BOTH + "def (", r"mine.py cannot be loaded: SyntaxError.*line 18"),
        (BOTH + "raise SystemExit(0)", "mine.py, line 18 cannot be loaded: SystemExit"),
        (BOTH.replace('"own"', '"finetune"'), "mine.py, line 15 .* idiomgrid has a method named 'finetune' already"),
        (BOTH.replace('"mine"', '"rougeL"'), "idiomgrid has a metric named 'rougeL' already"),
        (BOTH + BOTH, "mine.py defines a metric named 'mine' already"),
    ],
)
def test_a_file_that_cannot_be_loaded_is_named_and_leaves_nothing_behind(source, message):
    with pytest.raises(InputError, match=message):
        load(source)
    assert "mine" not in METRICS


def test_two_files_cannot_share_a_name_for_a_plugin():
    with pytest.raises(InputError, match=r"plug-in b\.py.* a\.py defines a metric named 'mine'"):
        PluginFiles((PluginFile("a.py", BOTH), PluginFile("b.py", BOTH))).load()


@pytest.mark.slow
def test_a_step_brings_its_plugins_to_a_process_that_has_no_such_file(tmp_path, tiny_settings):
    cell = grids.planned(tmp_path / "cloze.yaml", tmp_path / "store", **tiny_settings)[0]
    (tmp_path / "cloze.py").unlink()
    program = "import pickle, sys; print(pickle.load(sys.stdin.buffer).source.dataset.records[0].text)"
    shown = subprocess.run([sys.executable, "-c", program], input=pickle.dumps(cell), capture_output=True, check=True)
    assert shown.stdout.decode().strip().endswith("___.")


@pytest.mark.slow
def test_an_installed_package_registers_through_its_entry_point(tmp_path):
    (tmp_path / "theirs.py").write_text(BOTH)
    (info := tmp_path / "theirs-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: theirs\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[idiomgrid]\ntheirs = theirs\n")
    program = "from idiomgrid.api.metrics.registry import METRICS; print(METRICS.origin('mine'))"
    shown = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert shown.stdout.strip() == load(BOTH)[0]


def test_an_unchanged_plugin_keeps_its_released_origin():
    assert load(BOTH) == ("9beda3a82089211e6e64b7b3", "95bf67339fc9cd48ea3efb2d")


def with_helpers(folder, scale, listed=("mine.py",)):
    (folder / "mine.py").write_text(
        BOTH.replace("import math", "import math, json").replace("SCALE = 2", "from near import SCALE")
    )
    (folder / "near.py").write_text("from far import SCALE")
    (folder / "far.py").write_text(f"import idiomgrid\nSCALE = {scale}\nidiomgrid.metric('far')(lambda text, item: 0)")
    (folder / "json.py").write_text("raise SystemExit('the installed module comes first')")
    return PluginFiles.read([folder / name for name in listed], read_text)


@pytest.mark.parametrize("listed", [["mine.py"], ["mine.py", "far.py"]])
def test_a_file_beside_a_plugin_is_in_the_hash_of_what_imports_it(tmp_path, listed):
    origins = []
    for scale in (2, 3):
        with_helpers(tmp_path, scale, listed).load()
        assert METRICS["mine"].function("four", None) == 2 * scale
        origins.append((METRICS.origin("mine"), METHODS.origin("own")))
    assert [before != after for before, after in zip(*origins, strict=True)] == [True, False]


@pytest.mark.slow
def test_a_file_beside_a_plugin_travels_with_it(tmp_path):
    sent = pickle.dumps(with_helpers(tmp_path, 5))
    program = "import pickle, sys; pickle.load(sys.stdin.buffer); import near; print(near.SCALE)"
    shown = subprocess.run([sys.executable, "-c", program], input=sent, capture_output=True, check=True)
    assert shown.stdout.strip() == b"5"


def test_editing_a_task_redoes_every_step_that_rests_on_its_code(tmp_path, tiny_settings):
    def keys():
        [*_, cell] = grids.planned(tmp_path / "cloze.yaml", tmp_path / "store", **tiny_settings)
        return {step.key: step.name for step in cell.steps if step.kind != "data"}

    before, source = keys(), (tmp_path / "cloze.py").read_text()
    (tmp_path / "cloze.py").write_text(source.replace("self.idiom.split()[-1]", "self.idiom.split()[0]"))
    assert {"baselines", "scores"} < set(before.values())
    assert before.keys().isdisjoint(keys())
