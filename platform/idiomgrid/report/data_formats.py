"""JSON and CSV, for scripts and spreadsheets."""

import csv
import io
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from idiomgrid.metrics.registry import METRICS
from idiomgrid.report.comparisons import Comparison, compare
from idiomgrid.report.document import Report
from idiomgrid.report.leaderboard import Board
from idiomgrid.report.rows import Row, Score, grouped
from idiomgrid.report.tables import COSTS


def as_json(report: Report) -> str:
    return json.dumps(list(_entries(report, tested=True)), ensure_ascii=False, indent=2, allow_nan=False) + "\n"


def as_csv(report: Report) -> str:
    """One line for each row, and one for each of its parts in a breakdown."""
    lines = []
    for entry in _entries(report, tested=False):
        names = {name: entry.get(name) for name in ("benchmark", "model", "variant", "published", "board", "rank")}
        names["seeds"] = " ".join(map(str, entry.get("seeds", ())))
        names["differences"] = ", ".join(f"{name}={value}" for name, value in entry.get("differences", {}).items())
        lines.append(names | {"part": "all"} | _flat(entry["metrics"]) | entry.get("cost", {}))
        for by, parts in entry.get("by", {}).items():
            lines += [names | {"rank": None, "part": f"{by}: {name}"} | _flat(part) for name, part in parts.items()]
    header = sorted(dict.fromkeys(name for line in lines for name in line), key=COSTS.__contains__)
    return csv_text([header, *([line.get(name) for name in header] for line in lines)]) if lines else ""


def csv_text(lines: Iterable[Sequence[Any]]) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    output = io.StringIO()
    for line in lines:
        csv.writer(output).writerow(f"'{cell}" if _is_formula(cell) else cell for cell in line)
    return output.getvalue()


def _is_formula(cell: Any) -> bool:
    return isinstance(cell, str) and (cell.startswith(("\t", "\r")) or cell.lstrip().startswith(("=", "+", "-", "@")))


def _flat(metrics: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    return {
        key if name == "value" else f"{key}_{name}": value
        for key, score in metrics.items()
        for name, value in score.items()
        if value is not None and name != "signature"
    }


def _entries(report: Report, *, tested: bool) -> Iterator[dict[str, Any]]:
    for number, board in enumerate(report.boards, 1):
        tests = grouped(compare(board, board.headline) if tested else (), lambda test: test.first)
        leads = {alike[0].first: alike for alike in tests}
        for place, row in board.ranking:
            comparisons = [_comparison(board, test) for test in leads.get(row, ())]
            yield _entry(row, report.by) | {"board": number, "rank": place, "comparisons": comparisons}
    for paper in report.published:
        for model, variant, figures in paper.rows:
            metrics = {key: {"value": value, "low": None, "high": None} for key, value in figures.items()}
            names = {"benchmark": f"published: {paper.title}", "model": model, "variant": variant}
            yield names | {"metrics": metrics, "published": True, "source": paper.source}


def _entry(row: Row, breakdowns: Sequence[str]) -> dict[str, Any]:
    summary, metrics = row.summary, _metrics(row.scores)
    return _names(row) | {
        "metrics": {key: metrics[key] | {"signature": summary.signatures[key]} for key in metrics},
        "published": False,
        "seeds": row.seeds,
        "data": row.record.data_hash,
        "split": summary.split,
        "items": summary.items,
        "by": {by: {name: _metrics(row.scores_of(part)) for name, part in row.slices(by).items()} for by in breakdowns},
        "cost": row.cost,
        "calibration": summary.calibration and summary.calibration.model_dump(),
        "omitted": summary.omitted,
        "notes": list(dict.fromkeys(note for result in row.results for note in result.summary.notes)),
    }


def _names(row: Row) -> dict[str, Any]:
    record = row.record
    return {
        "benchmark": record.benchmark,
        "model": record.model,
        "variant": record.variant,
        "differences": row.differences,
    }


def _metrics(scores: Mapping[str, Score]) -> dict[str, dict[str, Any]]:
    return {key: _score(key, scores[key]) for key in METRICS if key in scores}


def _score(key: str, score: Score) -> dict[str, Any]:
    found: dict[str, Any] = {"value": score.value, "low": score.low, "high": score.high, "sd": score.spread}
    if METRICS[key].judged or score.coverage < 1:
        found |= {"coverage": score.coverage, "ranked": score.ranked}
    return found | ({"reliable": score.reliable} if key == "idio_tone" else {})


def _comparison(board: Board, test: Comparison) -> dict[str, Any]:
    figures = {name: getattr(test, name) for name in ("difference", "low", "high", "p", "p_holm", "p_welch", "verdict")}
    return {"metric": board.headline, "against": _names(test.second)} | figures
