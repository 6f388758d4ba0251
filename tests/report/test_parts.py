"""What reviewers ask: parts against each other, quantiles, a table of models by language, and the items needed."""

import csv
import io
import json

import numpy as np
import pytest
from scipy import stats

from idiomgrid.cli import main
from idiomgrid.report.parts import in_quantiles, places_by_value
from idiomgrid.store.artifacts import Store
from tests.report.stores import add_cell, add_suite, make_items

COUNT = 240
SHARES = {"large": (0.9, 0.4, 0.9), "small": (0.5, 0.5, 0.5)}
"""In Hindi, Bengali and Thai."""


def right(model):
    order = np.random.default_rng(len(SHARES) + SHARES[model].count(0.5)).permutation(80)
    return np.stack([order < 80 * share for share in SHARES[model]], 1).ravel()


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("parts"))
    items = [item | {"column.length": str(number + 1)} for number, item in enumerate(make_items(COUNT))]
    for model in SHARES:
        chance = {"chance": {"solved": [0.25] * COUNT}}
        add_cell(store, "zero_shot", {"solved": right(model)}, items=items, baselines=chance, fields={"model": model})
    return store.files.location


@pytest.fixture
def report(out, capsys):
    def run(*arguments, status=0):
        assert main(["report", "--out", out, *map(str, arguments)]) == status
        return capsys.readouterr()[status > 0]

    return run


def test_languages_are_tested_against_each_other(report):
    large, small = (
        row["between_parts"]["language"] for row in json.loads(report("--by", "language", "--format", "json"))
    )
    assert [(test["ahead"], test["behind"], test["difference"]) for test in large if test["verdict"] == "better"] == [
        ("hi", "bn", pytest.approx(0.5)),
        ("th", "bn", pytest.approx(0.5)),
    ]
    assert [test["verdict"] for test in small] == ["no difference shown"] * 3
    assert "| large | Hindi | Bengali | +0.500 [0.3" in report("--by", "language", "--format", "markdown")
    assert all(
        "Language against language" in report("--by", "language", "--format", kind) for kind in ("table", "html")
    )


def test_a_numeric_column_is_cut_into_quantiles(report):
    [row, _] = json.loads(report("--by", "length", "--by", "length:2", "--format", "json"))
    assert list(row["by"]["length"]) == ["1 to 60", "61 to 120", "121 to 180", "181 to 240"]
    assert row["by"]["length:2"]["121 to 240"]["solved"]["value"] == pytest.approx(right("large")[120:].mean())
    assert "need a column of numbers" in report("--by", "language:3", status=2)


@pytest.mark.parametrize(
    ("values", "sizes"),
    [
        ([10, 9, 2, 2], {"2": 2, "9": 1, "10": 1}),
        ([0] * 30 + [*range(1, 11), "NA", None], {"0": 30, "1 to 10": 10, "NA": 1}),
        (
            [1 + step / 1e4 for step in range(12)],
            {"1 to 1.0002": 3, "1.0003 to 1.0005": 3, "1.0006 to 1.0008": 3, "1.0009 to 1.0011": 3},
        ),
        ([*range(9), "many"], dict.fromkeys([*"012345678", "many"], 1)),
    ],
)
def test_quantiles_keep_equal_values_together_and_lose_no_item(values, sizes):
    parts = in_quantiles(places_by_value(values), None)
    assert [(name, len(places)) for name, places in parts.items()] == list(sizes.items())


def test_a_paper_by_language_has_a_line_for_each_model(report, tmp_path):
    report("--paper", tmp_path, "--by", "language")
    table = (tmp_path / "main.tex").read_text().replace(r"\textbf", "")
    assert "& Bengali & Hindi & Thai" in table and "large & {0.733} & 0.400 & {0.900} & {0.900}" in table
    assert "Items & 240 & 80 & 80 & 80" in table and (tmp_path / "overview.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.slow
def test_a_suites_paper_by_language_has_each_languages_mean_over_its_sets(tmp_path, capsys):
    add_suite(Store(tmp_path / "store"))
    assert main(["report", "--out", str(tmp_path / "store"), "--format", "json"]) == 0
    rows = [row for row in json.loads(capsys.readouterr().out) if "500M" in row["model"]]
    scaled = {row["benchmark"][6:]: 2 * row["metrics"]["solved"]["value"] - 1 for row in rows}
    assert (
        main(["report", "--out", str(tmp_path / "store"), "--paper", str(tmp_path / "paper"), "--by", "language"]) == 0
    )
    table = (tmp_path / "paper/main.tex").read_text().replace(r"\textbf", "")
    english = np.mean([scaled[name] for name in ("fig-qa", "impli", "columbus")])
    assert (
        "Model & English & Hindi & Swahili" in table and f"& {{{english:.3f}}} & {{{scaled['mabl-hi']:.3f}}}" in table
    )


def test_each_board_states_the_least_difference_and_the_items_needed(report):
    spread = np.std(right("large").astype(int) - right("small"), ddof=1)
    textbook = (stats.norm.ppf(0.975) + stats.norm.ppf(0.8)) * spread
    [row, _] = json.loads(report("--power", "0.02", "--format", "json"))
    assert row["least_difference"] == pytest.approx(textbook / np.sqrt(COUNT), rel=0.04)
    assert row["items_needed"] == pytest.approx((textbook / 0.02) ** 2, rel=0.02)
    for kind in ("table", "markdown", "latex", "html"):
        assert f"is about {row['least_difference']:.3f}" in report("--format", kind)
        assert f"{row['items_needed']:,}" in report("--format", kind, "--power", "0.02")
    assert next(csv.DictReader(io.StringIO(report("--format", "csv", "--power", "0.02"))))["items_needed"] == str(
        row["items_needed"]
    )
    assert "above 0" in report("--power", "0", status=2) and "no place" in report(
        "--power", 1, "--format", "yaml", status=2
    )
