import csv
import io
import json
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
from markdown_it import MarkdownIt

from idiomgrid.cli import main
from idiomgrid.store.artifacts import Store
from tests.report.stores import add_cell

AWKWARD = ["<script>", "=SUM(A1)", "50% & _x_", r"[bold]\input{x} $a^b$ #1 | ~", "हिन्दी ไทย café"]
VALUES = np.linspace(0.1, 0.5, 12)


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("store"))
    for number, model in enumerate(AWKWARD):
        scores = {"rougeL": VALUES + number / 10, "iv_literal": [None, None, *VALUES[2:]]}
        add_cell(store, "hybrid_moe", scores, fields={"model": model}, notes=[f"about {model}"], warnings=[model])
    add_cell(
        store,
        "finetune",
        {"rougeL": VALUES},
        fields={"benchmark": "other/hi", "data_hash": "other"},
        split="validation",
    )
    return store.files.location


@pytest.fixture
def report(out, capsys):
    def run(*arguments):
        assert main(["report", "--out", out, *arguments]) == 0
        return capsys.readouterr().out

    return run


def test_json_keeps_its_contract(report):
    rows = json.loads(report("demo", "--format", "json", "--by", "language"))
    assert [(row["benchmark"], row["model"], row["variant"]) for row in rows] == [
        ("demo", model, "hybrid_moe") for model in reversed(AWKWARD)
    ]
    score = rows[-1]["metrics"]["rougeL"]
    assert score["low"] < score["value"] == pytest.approx(0.3) and score["value"] < score["high"]
    assert rows[-1]["by"]["language"]["hi"]["rougeL"]["value"] == pytest.approx(VALUES[::3].mean())
    assert [test["difference"] for test in rows[0]["comparisons"]] == pytest.approx([0.1, 0.2, 0.3, 0.4])


def test_cells_are_picked_by_benchmark_and_only(report):
    assert [row["variant"] for row in json.loads(report("other", "--format", "json"))] == ["finetune"]
    assert len(json.loads(report("--only", "model=<script>", "--format", "json"))) == 1


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [(["dmeo"], "did you mean 'demo'"), (["--metric", "rougel"], "'rougeL'"), (["--only", "seed=9"], "no such scored")],
)
def test_mistakes_get_advice(out, capsys, arguments, advice):
    assert main(["report", "--out", out, *arguments]) == 2
    assert advice in capsys.readouterr().err


def test_published_figures_are_marked_and_never_ranked(report):
    rows = json.loads(report("--format", "json", "--published"))
    [best] = [row for row in rows if row["metrics"].get("iv", {}).get("value") == 0.82]
    assert (best["model"], best["published"], "rank" in best) == ("Qwen2.5-VL-7B-Instruct", True, False)
    assert "Published: Varnika" in report("--published")
    assert "Published" not in report()


def test_text_stays_text_in_a_terminal(report):
    text = report()
    assert all(model in text for model in AWKWARD)
    assert "Too small a test set" in text


def test_text_stays_text_in_csv(report):
    rows = list(csv.DictReader(io.StringIO(report("demo", "--format", "csv"))))
    assert {row["model"] for row in rows} == {f"'{model}" if model[0] == "=" else model for model in AWKWARD}
    assert float(rows[-1]["rougeL"]) == pytest.approx(0.3)


def test_text_stays_text_in_markdown(report):
    page = ElementTree.fromstring(f"<p>{MarkdownIt().enable('table').render(report('--format', 'markdown'))}</p>")
    assert set(AWKWARD) <= {cell.text for cell in page.iter("td")}
    assert not [*page.iter("script"), *page.iter("em"), *page.iter("a")]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_the_latex_compiles_and_text_stays_text(report, tmp_path):
    source = report("--format", "latex", "--published", "--by", "language", "--by", "tone")
    # Uncompressed, so that the typeset letters can be read back.
    (tmp_path / "tables.tex").write_text(f"\\pdfcompresslevel=0\n{source}", encoding="utf-8")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "-no-shell-escape", "tables.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-2000:]
    typeset = (tmp_path / "tables.pdf").read_bytes()
    assert all(piece in typeset for piece in (rb"=SUM\050A1\051", b"50%", b"(&)", b"(script)", b"(input)"))


@pytest.mark.slow
def test_a_report_imports_no_heavy_library(out):
    heavy = {"torch", "ray", "transformers", "mlflow", "sacrebleu"}
    script = f"""
import sys
from idiomgrid.cli import main
assert main(["report", "--out", sys.argv[1], "--format", "html"]) == 0
assert not {heavy} & sys.modules.keys()"""
    subprocess.run([sys.executable, "-c", script, out], check=True, stdout=subprocess.DEVNULL)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("bibtex"), reason="bibtex is not installed")
def test_a_paper_takes_the_fragment_figure_methods_and_references(report, tmp_path):
    report("demo", "--paper", str(tmp_path / "ours"), "--label", "tab:main")
    assert (tmp_path / "ours/overview.png").read_bytes().startswith(b"\x89PNG")
    body = (
        r"\input{ours/methods} \ref{tab:main} \ref{tab:main-demo-differences} \input{ours/main} \input{ours/appendix}"
    )
    body += r"\includegraphics{ours/overview.pdf} \bibliographystyle{plain}\bibliography{ours/references}"
    preamble = r"\documentclass{article}\usepackage{booktabs,graphicx}"
    (tmp_path / "paper.tex").write_text(rf"{preamble}\begin{{document}}{body}\end{{document}}")
    latex = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "-no-shell-escape", "paper"]
    for command in (latex, ["bibtex", "paper"], latex, latex):
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
        assert done.returncode == 0, done.stdout[-2000:]
    assert "undefined references" not in done.stdout
    assert all(name in (tmp_path / "paper.bbl").read_text() for name in ("Chin-Yew Lin", "Sarmistha Das"))
    methods = (tmp_path / "ours/methods.tex").read_text(encoding="utf-8").replace(r"\allowbreak{}", "")
    assert all(fact in methods for fact in ("org/tiny@abc", "seed 0", r"R-L~\cite{lin-2004-rouge}"))
    assert r"R-L & v1 \\" in (tmp_path / "ours/appendix/demo.tex").read_text(encoding="utf-8")


def test_a_fragment_has_a_label_and_the_chosen_metrics_and_rows(report):
    text = report("demo", "--fragment", "--metrics", "rougeL", "--only", "model=<script>,=SUM(A1)")
    assert text.count(r"\begin{table") == text.count(r"\label{tab:demo}") == 1
    assert "documentclass" not in text and r"Seeds & R-L \\" in text
    assert "=SUM(A1)" in text and "input" not in text


def test_a_papers_own_files_are_never_written_over(out, tmp_path, capsys):
    (tmp_path / "methods.tex").write_text("a month of work")
    assert main(["report", "other", "--out", out, "--paper", str(tmp_path)]) == 2
    assert (tmp_path / "methods.tex").read_text() == "a month of work"
    assert "name a folder of its own" in capsys.readouterr().err


@pytest.mark.parametrize(
    "pattern", ["cells/*.json", "artifacts/score-*/manifest.json", "artifacts/score-*/*/*.parquet"]
)
def test_a_cut_off_file_is_named_in_the_report_and_left_as_it_is(tmp_path, capsys, pattern):
    for seed in (0, 1):
        add_cell(Store(tmp_path), "finetune", {"rougeL": VALUES}, seed)
    damaged = next(tmp_path.glob(pattern))
    damaged.write_bytes(damaged.read_bytes()[:50])
    before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
    for kind in ("markdown", "html"):
        assert main(["report", "--out", str(tmp_path), "--format", kind]) == 0
        printed = capsys.readouterr()
        assert f"{damaged} is damaged" in printed.err and f"{damaged.name} is damaged" in printed.out
    # So a report needs no leave to write.
    assert before == {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
