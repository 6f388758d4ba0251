import json
import shutil
import subprocess

import numpy as np
import pytest
from scipy import stats

from idiomgrid.api.metrics.base import Description
from idiomgrid.cli import main
from idiomgrid.engine.scoring.significance import interval, stratified_test, sum_interval, swapped_gaps
from idiomgrid.report.leaderboard import boards
from idiomgrid.report.overview import overviews
from idiomgrid.report.terminal import print_leaderboard
from idiomgrid.store.artifacts import Store
from idiomgrid.store.cells import read_cells
from tests.report.stores import add_cell, add_suite

SHARE = Description("Share")
# ACL's measures. Its Times is narrower than this type.
ACL = r"""\documentclass[11pt,twocolumn]{article}
\usepackage[a4paper,margin=2.5cm,columnsep=0.6cm]{geometry}\usepackage{booktabs,graphicx}
\let\fit\resizebox
\renewcommand{\resizebox}[3]{\sbox0{#3}\ifdim\wd0>\linewidth\typeout{SHRUNK}\fi\fit{#1}{#2}{\usebox0}}
\begin{document}\input{ours/main}\input{ours/methods} See \ref{tab:suite} and \ref{tab:suite-mabl-hi}.
\begin{figure}\includegraphics{ours/overview.pdf}\caption{Overview.}\end{figure}
\bibliographystyle{plain}\bibliography{ours/references}\clearpage\appendix\input{ours/appendix}\end{document}"""


@pytest.fixture(scope="module")
def suite(tmp_path_factory):
    add_suite(store := Store(tmp_path_factory.mktemp("suite")))
    return store


def totals(values):
    return np.stack([values, np.ones(len(values))], -1)[None, :, None]


def test_a_mean_weighs_sets_equally_from_their_own_floors(tmp_path):
    store = Store(tmp_path)
    for name, count, chance, right in (("two", 200, 0.5, 150), ("four", 40, 0.25, 40)):
        for model in ("whole", "partial")[: 1 + (name == "two")]:
            fields, baselines = {"benchmark": f"suite/{name}", "model": model}, {"chance": {"solved": [chance] * count}}
            add_cell(store, "zero_shot", {"solved": np.arange(count) < right}, fields=fields, baselines=baselines)
    [[group]] = [overview.groups for overview in overviews(boards(store, read_cells(store)))]
    assert {system: mean.value for system, mean in group.means.items()} == {("whole", "zero_shot"): (0.5 + 1) / 2}


def test_the_interval_of_a_mean_holds_over_sets_of_few_items():
    random, covered = np.random.default_rng(0), []
    for _ in range(400):
        sets = [totals(random.random(count) < share) for count, share in ((6, 0.9), (12, 0.5), (200, 0.7))]
        low, high = sum_interval([one[..., 0].mean() for one in sets], [interval(SHARE, one) for one in sets])
        covered.append(low <= 2.1 <= high)
    assert np.mean(covered) > 0.94


def test_the_test_over_sets_agrees_with_scipy():
    random = np.random.default_rng(0)
    first, second = random.random(38), random.random(38) * 0.75
    weights = np.repeat([1 / 8, 1 / 30], [8, 30])
    reference = stats.permutation_test(
        (first * weights, second * weights), lambda x, y, axis: (x - y).sum(axis), permutation_type="samples", rng=1
    )
    gaps = [swapped_gaps(SHARE, totals(first[part]), totals(second[part])) for part in (np.s_[:8], np.s_[8:])]
    assert stratified_test(gaps) == pytest.approx(reference.pvalue, abs=0.02)


def test_json_has_each_rows_mean_and_how_it_was_made(suite, capsys):
    assert main(["report", "--out", suite.files.location, "--format", "json"]) == 0
    rows = [row for row in json.loads(capsys.readouterr().out) if "500M" in row["model"]]
    [mean] = rows[0]["means"]
    assert (mean["group"], mean["sets"]) == ("English text", ["suite/fig-qa", "suite/impli"])
    assert mean["value"] == pytest.approx(np.mean([2 * row["metrics"]["solved"]["value"] - 1 for row in rows[:2]]))
    assert mean["comparisons"][-1]["verdict"] == "better" and mean["low"] < mean["value"] < mean["high"]
    made = rows[0]["revisions"], rows[0]["prompt"], rows[0]["dataset"]["sampled_from"]
    assert made == ({"org/tiny": "abc"}, "Explain", 1094)


def test_a_run_ends_in_one_screen(suite, tmp_path, capsys):
    print_leaderboard(suite, read_cells(suite))
    printed = capsys.readouterr().out
    assert len(printed.splitlines()) < 30 and f"idiomgrid report suite --out {suite.files.location}" in printed
    assert all(text in printed for text in ("MABL (Hindi)", "1,000 of 1,094 dev", "Mean: pictures", "is better than"))
    store, keys = Store(tmp_path), ("rougeL", "rouge1", "rouge2", "bertscore")
    baselines = {name: dict.fromkeys(keys, [value] * 40) for name, value in (("constant", 0.2), ("shuffled", 0.1))}
    for number, variant in enumerate(("zero_shot", "finetune", "hybrid_moe", "hybrid_moe_no_ips", "mlp_control")):
        add_cell(store, variant, dict.fromkeys(keys, np.linspace(0, 0.3, 40) + number / 8), baselines=baselines)
    print_leaderboard(store, read_cells(store))
    printed = capsys.readouterr().out
    assert len(printed.splitlines()) < 24 and "constant" in printed and "shuffled" not in printed


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("bibtex"), reason="bibtex is not installed")
def test_a_suites_paper_fits_two_columns_unshrunk(suite, tmp_path):
    ours = tmp_path / "ours"
    assert main(["report", "--out", suite.files.location, "--paper", str(ours)]) == 0
    assert sorted(path.name for path in ours.glob("[a-z]*.*")) == [
        *("appendix.tex", "main.tex", "methods.tex", "overview.pdf", "overview.png", "references.bib")
    ]
    assert (
        (ours / "main.tex").read_text().count(r"\caption") == (ours / "methods.tex").read_text().count("We eval") == 1
    )
    assert "MABL~\\cite{kabra-etal-2023-multi} (150 test items; in 2 parts)" in (ours / "methods.tex").read_text()
    (tmp_path / "paper.tex").write_text(ACL)
    latex = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "-no-shell-escape", "paper"]
    for command in (latex, ["bibtex", "paper"], latex, latex):
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
        assert done.returncode == 0, done.stdout[-2000:]
    assert [word for word in ("undefined references", "SHRUNK", "Overfull", "too large") if word in done.stdout] == []

    (ours / "appendix/mine.tex").write_text("mine")
    assert main(["report", "suite/impli", "--out", suite.files.location, "--paper", str(ours)]) == 0
    assert sorted(path.name for path in ours.glob("appendix/*.tex")) == ["impli-2.tex", "impli.tex", "mine.tex"]
