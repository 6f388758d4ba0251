import pytest

from idiomgrid.errors import InputError
from idiomgrid.pipeline.grid import Grid, find_document
from idiomgrid.spec.shipped import SHIPPED

TEXT = """\
models:
  - org/small
  - {id: org/large, variants: [finetune], set: {lora.rank: 4, training.epochs: 9}}
variants: [zero_shot, finetune]
training:
  learning_rate: 2e-5
data: {path: corpus.csv, languages: [no]}
"""


def grid(folder, text=TEXT, encoding="utf-8", **overrides):
    (folder / "mine.yaml").write_text(text, encoding=encoding, newline="")
    return Grid(find_document(str(folder / "mine.yaml")), overrides)


def test_the_command_line_wins_over_a_model_which_wins_over_the_file(tmp_path):
    cells = grid(tmp_path, **{"training.epochs": 1}).cells()
    assert [(c.model.name, c.variant, c.settings.lora.rank, c.settings.training.epochs) for c in cells] == [
        ("small", "zero_shot", 16, 1),
        ("small", "finetune", 16, 1),
        ("large", "finetune", 4, 1),
    ]
    settings = cells[0].settings
    assert (settings.name, settings.training.learning_rate) == ("mine", 2e-5)
    assert (settings.data.path, settings.data.languages) == (tmp_path / "corpus.csv", ("no",))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(tmp_path, encoding):
    assert grid(tmp_path, TEXT.replace("\n", "\r\n"), encoding).cells() == grid(tmp_path).cells()


def test_a_model_folder_is_found_beside_the_file(tmp_path):
    (tmp_path / "org/small").mkdir(parents=True)
    assert grid(tmp_path).cells()[0].model.checkpoint.id == str(tmp_path / "org/small")


def test_mistakes_are_listed_together_by_line(tmp_path):
    with pytest.raises(InputError) as caught:
        grid(tmp_path, TEXT.replace("learning_rate", "learning_rte") + "seeds: [-1]\n").cells()
    assert "mine.yaml, line 6: training.learning_rte: unknown setting; did you mean 'learning_rate'?" in str(
        caught.value
    )
    assert "mine.yaml, line 8: seeds.0: Input should be greater than or equal to 0" in str(caught.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TEXT + "training: {}\n", "line 8: not valid YAML: found duplicate key"),
        (TEXT.replace("zero_shot", "zeroshot"), "did you mean 'zero_shot'"),
        (TEXT.replace("org/small", "other/large"), "large finetune seed 0 is listed twice"),
        (TEXT.replace("lora.rank", "lora.rnk"), "lora.rnk: unknown setting; did you mean 'rank'"),
        ("", "expected settings"),
    ],
)
def test_a_mistake_names_its_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        grid(tmp_path, text).cells()


def test_a_label_names_the_cells_condition(tmp_path):
    cells = grid(tmp_path, TEXT + "conditions: {plain: {}, slow: {training.epochs: 9}}\n").cells({"model": ["large"]})
    assert [cell.label for cell in cells] == ["large finetune seed 0 (plain)", "large finetune seed 0 (slow)"]


def test_only_picks_cells_and_refuses_what_matches_none(tmp_path):
    assert [cell.label for cell in grid(tmp_path).cells({"model": ["org/large"]})] == ["large finetune seed 0"]
    with pytest.raises(InputError, match="did you mean 'finetune'"):
        grid(tmp_path).cells({"variant": ["finetuned"]})


@pytest.mark.parametrize("name", sorted(path.stem for path in SHIPPED.glob("*.yaml")))
def test_each_shipped_benchmark_expands(name):
    assert all(cell.settings.name.startswith(name) for cell in Grid(find_document(name)).cells())


ROWS = "task: choice\nmodels: [org/small]\nvariants: [zero_shot]\n"


def included(folder, text, **overrides):
    (folder / "sets").mkdir(exist_ok=True)
    (folder / "sets/own.yaml").write_text(ROWS + "data: {path: own.csv, limit: 3, language: th}")
    return {
        cell.settings.name.partition("/")[2]: cell.settings for cell in grid(folder, ROWS + text, **overrides).cells()
    }


def test_the_including_file_wins_over_a_set_but_for_its_path(tmp_path):
    text = "include: [suite, sets/own.yaml]\ndata: {limit: 10}\nscoring: {metrics: [accuracy_mean]}\n"
    found = included(tmp_path, text, **{"data.path": "/copies"})
    assert {"fig-qa", "mabl-hi", "own"} < found.keys()
    assert {settings.data.limit for settings in found.values()} == {10}
    assert (found["own"].data.path, found["own"].data.language) == (tmp_path / "sets/own.csv", "th")
    assert (str(found["mabl-hi"].data.path), found["mabl-hi"].data.languages) == ("/copies", ("hi",))
    assert (found["fig-qa"].scoring.headline, found["fig-qa"].scoring.metrics) == ("accuracy_mean", ("accuracy_mean",))


def test_an_included_files_plug_ins_are_loaded(tmp_path):
    (tmp_path / "sets").mkdir()
    (tmp_path / "sets/mine.py").write_text("")
    (tmp_path / "sets/other.yaml").write_text(ROWS + "plugins: [mine.py]")
    assert included(tmp_path, "include: [sets/other.yaml]")["other"].plugins == (tmp_path / "sets/mine.py",)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("include: [sets/own.yaml]\ndata: {path: more.csv}", "more.csv is unused"),
        ("include: [mine.yaml]", "refers back to this file"),
        ("include: [suite, fig-qa]", "two benchmarks are named fig-qa"),
        ("data: {train: fig-qa, cross_validation: 2}", "each choose the train rows"),
    ],
)
def test_what_include_or_train_cannot_do_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        included(tmp_path, text)
