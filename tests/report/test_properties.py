"""Rules that hold for any store, tried on seeded random ones."""

import json

import numpy as np
import pytest

from idiomgrid.cli import main
from idiomgrid.report.benchmark_file import as_yaml
from idiomgrid.report.comparisons import compare
from idiomgrid.report.data_formats import entries
from idiomgrid.report.document import read_report
from idiomgrid.report.markdown import as_markdown
from idiomgrid.report.overview_tables import overview_tables
from idiomgrid.report.paper import main_board
from idiomgrid.store.artifacts import Store
from idiomgrid.store.cells import DataDescription, read_cells
from tests import grids
from tests.report.stores import add_cell, make_items, start_cell

SETS = {"suite/first": 40, "suite/second": 30, "suite/third": 12}


def add_row(
    store, random, benchmark, model, variant="zero_shot", *, limit=None, prompt="Explain", share=0.7, size=None
):
    """Each model has a floor of its own above chance, as with `options_only`."""
    total = size or SETS[benchmark]
    count = min(limit or total, total)
    data = DataDescription(items=count, sampled_from=total if count < total else None)
    fields = {"benchmark": benchmark, "model": model, "data": data, "settings": {"prompt": prompt}}
    fields["data_hash"] = f"{count:08}{benchmark}"
    items = [item | {"id": f"{benchmark} {item['id']}"} for item in make_items(count)]
    baselines = {"chance": {"solved": [0.25] * count}, "options_only": {"solved": [random.uniform(0.2, 0.4)] * count}}
    add_cell(store, variant, {"solved": random.random(count) < share}, items=items, fields=fields, baselines=baselines)


def report_of(store):
    return read_report(store, read_cells(store))


def shown(store):
    """Every score and mean in the overviews' tables, by what it is of."""
    found = set()
    for overview in report_of(store).overviews:
        [table] = overview_tables(overview)
        for system, column in zip(overview.labels, list(zip(*table.rows, strict=True))[3:], strict=True):
            lines = zip(table.rows, column, strict=True)
            found |= {
                (line[0].text, line[1].text, system, one.value, one.details) for line, one in lines if one.details
            }
    return found


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_adding_sampling_or_prompting_a_row_again_takes_no_score_away_and_changes_none(tmp_path, seed):
    store, random = Store(tmp_path), np.random.default_rng(seed)
    for benchmark in SETS:
        for model in ("one", "two"):
            add_row(store, random, benchmark, model, limit=[None, 20][seed % 2])
    before, done = shown(store), set()
    assert sum(name.startswith("Mean") for name, *_ in before) == 2
    for change in random.permutation([{"model": "new"}, {"limit": 10}, {"prompt": "Say"}] * 2 + [{"model": "whole"}]):
        settings = {"benchmark": str(random.choice(list(SETS))), "model": str(random.choice(["one", "two"]))} | change
        if str(settings) not in done:
            done.add(str(settings))
            add_row(store, random, **settings)
            after = shown(store)
            assert before < after, settings
            before = after


def test_a_sample_stands_beside_the_full_results_and_never_in_the_paper(tmp_path):
    store, random = Store(tmp_path / "store"), np.random.default_rng(0)
    for benchmark in SETS:
        for model in ("one", "two"):
            add_row(store, random, benchmark, model)
        add_row(store, random, benchmark, "two", limit=20)
    report = report_of(store)
    assert [
        (one.title, [own.board.items for own in one.sets], len(one.groups[0].means)) for one in report.overviews
    ] == [
        ("suite", [40, 30, 12], 2),
        ("suite (samples of 20)", [20, 20, 12], 1),
    ]
    assert main_board([board for board in report.boards[::-1] if board.benchmarks == ["suite/first"]]).items == 40
    assert main(["report", "--out", store.files.location, "--paper", str(tmp_path / "paper")]) == 0
    table = (tmp_path / "paper/main.tex").read_text()
    assert (
        "first & 40 test" in table and "one & two" in table.replace("two & one", "one & two") and "20 of" not in table
    )


def test_a_second_prompt_gets_a_mean_once_it_has_run_on_every_set(tmp_path):
    store, random = Store(tmp_path), np.random.default_rng(0)
    for benchmark, prompts in zip(SETS, (["Explain", "Say"], ["Explain", "Say"], ["Say"]), strict=True):
        for prompt in prompts:
            add_row(store, random, benchmark, "one", prompt=prompt)
    [overview] = report_of(store).overviews
    mean = overview.groups[0].means["one", "zero_shot (prompt=Say)"]
    assert [row.provenance["prompt"] for row in mean.rows] == ["Say"] * 3
    said = "zero_shot has the settings that it first ran with: prompt=Explain on first; prompt=Explain on second."
    assert said in overview_tables(overview)[0].notes


@pytest.mark.slow
@pytest.mark.parametrize(("models", "variants"), [(7, 3), (21, 1), (1, 12), (3, 2)])
def test_a_large_gap_is_found_among_any_number_of_rows(tmp_path, models, variants):
    store, random = Store(tmp_path), np.random.default_rng(models)
    names = [(f"model{model}", f"variant{variant}") for model in range(models) for variant in range(variants)]
    best = names[random.integers(1, len(names))]
    for benchmark in list(SETS)[:2]:
        for name in names:
            add_row(store, random, benchmark, *name, share=0.95 if name == best else 0.4, size=120)
    report = report_of(store)
    for tests in (compare(report.boards[0], "solved"), report.overviews[0].groups[0].comparisons):
        assert {test.second.names for test in tests if test.is_win and test.first.names == best} == set(names) - {best}
        assert not any(test.is_win and test.first.names != best for test in tests)


@pytest.mark.slow
def test_a_report_grows_in_step_with_its_rows(tmp_path):
    store, random, sizes = Store(tmp_path), np.random.default_rng(0), []
    for models in (range(12), range(12, 48)):
        for benchmark in list(SETS)[:2]:
            for model in models:
                add_row(store, random, benchmark, f"model{model:02}")
        report = report_of(store)
        sizes.append([len(as_markdown(report.tables())), len(json.dumps(list(entries(report, tested=True))))])
    assert all(np.divide(sizes[1], sizes[0]) < 4.8)


def test_an_attempt_that_a_later_run_replaced_is_not_unfinished(tmp_path):
    store = Store(tmp_path)
    start_cell(store, "finetune", settings={"lora.rank": 512})
    add_cell(store, "finetune", {"solved": [1, 0]})
    assert report_of(store).notices == []
    start_cell(store, "finetune", seed=1)
    assert [row["unfinished"] for row in entries(report_of(store), tested=False)] == [True]
    assert as_markdown([], report_of(store).opening).startswith("This run is unfinished")


PLUGIN = """
import idiomgrid

class Shortest(idiomgrid.Model):
    def generate(self, prompts, **options):
        return ["A"] * len(prompts)

    def loglikelihood(self, pairs):
        return [-float(len(option)) for _, option in pairs]

@idiomgrid.backend("shortest")
class Backend(idiomgrid.Backend):
    runs_on = "driver"

    def open(self, job):
        return Shortest()
"""


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_the_yaml_of_a_store_plans_its_rows_and_no_others(tmp_path, tmp_path_factory, seed):
    random, plugin = np.random.default_rng(seed), tmp_path_factory.getbasetemp() / "shortest.py"
    plugin.write_text(PLUGIN)
    for name in "abc":
        lines = [
            f"{name}{at},What is {name} {at},a bird {at},a fish in a net,option{1 + at % 2},test" for at in range(6)
        ]
        (tmp_path / f"{name}.csv").write_text("\n".join(["id,context,option1,option2,answer,split", *lines]))
    file, out = tmp_path / "mixed.yaml", tmp_path / "store"
    for _ in range(7):
        condition, model, variant = (
            str(random.choice(names)) for names in (list("abc"), ["m1", "m2"], ["zero_shot", "v"])
        )
        settings = {
            "task": "choice",
            "plugins": [str(plugin)],
            "data": {"language": "en"} | ({"limit": 4} if random.random() < 0.3 else {}),
            "conditions": {condition: {"data.path": f"{condition}.csv"}},
            "models": [{"id": model, "engine": "shortest"}],
            "variants": [{"name": variant, "base": "zero_shot"}],
            "seeds": [0, 1][: random.integers(1, 3)],
            "scoring": {"metrics": ["accuracy"], "baselines": "none"},
        }
        file.write_text(json.dumps(settings | ({"prompt": "So: {context}"} if random.random() < 0.5 else {})))
        grids.run_here(file, out)
    (tmp_path / "again.yaml").write_text(as_yaml(report_of(Store(out)).boards))

    def cells(records):
        return sorted((one.benchmark, one.model, one.variant.partition("-")[0], one.seed, one.score) for one in records)

    planned = grids.planned(tmp_path / "again.yaml", tmp_path / "new")
    assert cells(cell.record for cell in planned) == cells(read_cells(Store(out)))


def test_a_row_that_lacks_the_headline_changes_no_other_rows_headline(tmp_path):
    store = Store(tmp_path)

    def headlines():
        return [(board.headline, board.models) for board in report_of(store).boards]

    add_cell(store, "zero_shot", {"other": [1, 0], "solved": [1, 1]}, fields={"model": "whole"})
    for model in ("one", "two"):
        add_cell(store, "zero_shot", {"solved": [0, 1]}, fields={"model": model})
    assert headlines() == [("other", ["whole"]), ("solved", ["one", "two"])]
    add_cell(store, "zero_shot", {"solved": [1, 1], "other": [1, 0]}, fields={"model": "whole", "scoring": "again"})
    assert headlines() == [("solved", ["whole", "one", "two"])]
