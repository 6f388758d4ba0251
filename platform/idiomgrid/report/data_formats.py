"""JSON and CSV, for scripts and spreadsheets."""

import csv
import io
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from idiomgrid.report.comparisons import Comparison, compare
from idiomgrid.report.document import Report
from idiomgrid.report.leaderboard import Board
from idiomgrid.report.overview import Overview
from idiomgrid.report.rows import Row
from idiomgrid.report.tables import COSTS


def as_json(report: Report) -> str:
    return json.dumps(list(entries(report, tested=True)), ensure_ascii=False, indent=2, allow_nan=False) + "\n"


def as_csv(report: Report) -> str:
    """One line for each row, and one for each of its parts in a breakdown."""
    lines = []
    for entry in entries(report, tested=False):
        names = {name: entry.get(name) for name in ("benchmark", "model", "variant", "published", "board", "rank")}
        names["seeds"] = " ".join(map(str, entry.get("seeds", ())))
        names["differences"] = ", ".join(f"{name}={value}" for name, value in entry.get("differences", {}).items())
        last = {"baseline": entry.get("baseline", False)} if report.baselines else {}
        last["sample"] = entry.get("sample")
        last["warnings"] = "; ".join(entry.get("warnings", ()))
        lines.append(names | {"part": "all"} | _flat(entry["metrics"]) | entry.get("cost", {}) | last)
        for by, parts in entry.get("by", {}).items():
            for name, part in parts.items():
                place = {"part_rank": entry["parts"][by][name]["rank"]}
                lines.append(names | {"rank": None, "part": f"{by}: {name}"} | _flat(part) | last | place)
    late = ["baseline", "warnings", "part_rank", "sample"]
    found = dict.fromkeys(name for line in lines for name in line)
    header = sorted(found, key=lambda name: (name in late, name in COSTS))
    return csv_text([header, *([line.get(name) for name in header] for line in lines)]) if lines else ""


def csv_text(lines: Iterable[Sequence[Any]]) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    output = io.StringIO()
    for line in lines:
        csv.writer(output).writerow(f"'{cell}" if _is_formula(cell) else cell for cell in line)
    return output.getvalue()


def row_names(row: Row) -> dict[str, Any]:
    record = row.record
    return {
        "benchmark": record.benchmark,
        "model": "baseline" if row.baseline else record.model,
        "variant": row.baseline or record.variant,
        "differences": row.differences,
    }


def _is_formula(cell: Any) -> bool:
    return isinstance(cell, str) and (cell.startswith(("\t", "\r")) or cell.lstrip().startswith(("=", "+", "-", "@")))


def _flat(metrics: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    return {
        key if name == "value" else f"{key}_{name}": value
        for key, score in metrics.items()
        for name, value in score.items()
        if value is not None and name not in ("signature", "higher_is_better", "floor_baseline")
    }


def entries(report: Report, *, tested: bool) -> Iterator[dict[str, Any]]:
    for number, board in enumerate(report.boards, 1):
        for row in [row for _, row in board.ranking] + (board.baselines if report.baselines else []):
            entry: dict[str, Any] = _entry(board, row) | _standing(board, row, tested=tested) | {"board": number}
            entry |= {name: {by: {} for by in report.by} for name in ("by", "parts")}
            for by in report.by:
                for name, part in board.parts(by).items():
                    own = (
                        part.baselines[board.baselines.index(row)] if row.baseline else part.rows[board.rows.index(row)]
                    )
                    entry["by"][by][name], entry["parts"][by][name] = _metrics(own), _standing(part, own, tested=tested)
            entry["means"] = [mean for overview in report.overviews if tested for mean in _means(overview, row)]
            yield entry
    yield from (entry for paper in report.published for entry in paper.entries)


def _means(overview: Overview, row: Row) -> Iterator[dict[str, Any]]:
    """That of the group of test sets which this row counts in."""
    for group in overview.groups:
        for mean in (mean for mean in group.means.values() if row in mean.rows):
            tests = [_comparison(test) for test in group.comparisons if test.first is mean.rows[0]]
            sets = [column.benchmark for column in group.scaled]
            yield {"group": group.name, "sets": sets, "value": mean.value, **_bounds(mean.bounds), "comparisons": tests}


def _comparison(test: Comparison) -> dict[str, Any]:
    figures = {name: getattr(test, name) for name in ("difference", "p", "p_holm", "p_welch")}
    return {"against": row_names(test.second), **figures, **_bounds(test.bounds), "verdict": test.conclusion}


def _standing(board: Board, row: Row, *, tested: bool) -> dict[str, Any]:
    tests = compare(board, board.headline) if tested else ()
    comparisons = [{"metric": board.headline} | _comparison(test) for test in tests if test.first is row]
    place = next((place for place, other in board.ranking if other is row), None)
    return {"items": board.items, "rank": place, "comparisons": comparisons}


def _bounds(bounds: tuple[float, float] | None) -> dict[str, float | None]:
    return dict(zip(("low", "high"), bounds or (None, None), strict=True))


def _entry(board: Board, row: Row) -> dict[str, Any]:
    metrics = {
        key: score | {"signature": row.signature(key), "higher_is_better": row.description(key).higher_is_better}
        for key, score in _metrics(row).items()
    }
    calibration = next((summary.calibration for summary in row.summaries if summary.calibration), None)
    return row_names(row) | {
        "metrics": metrics,
        "published": False,
        "baseline": bool(row.baseline),
        "seeds": row.seeds,
        "data": row.record.data_hash,
        "split": row.summary.split,
        "sample": board.newest.data,
        "headline": board.headline,
        "cost": {} if row.baseline else row.cost,
        "calibration": calibration and calibration.model_dump(exclude={"floor", "constant"}),
        "omitted": row.omitted,
        "notes": [row.meaning] if row.baseline else row.notes,
        "warnings": row.warnings,
        **({} if row.baseline else row.provenance),
    }


def _metrics(row: Row) -> dict[str, dict[str, Any]]:
    found = {}
    for key, score in row.scores.items():
        entry: dict[str, Any] = {
            "value": score.value,
            **_bounds(score.bounds),
            "sd": score.spread,
            "items": score.items,
        }
        judged = row.description(key).judged
        if judged or not score.ranked or score.coverage < 1:
            entry |= {"coverage": score.coverage, "ranked": score.ranked}
        if judged or not score.reliable:
            entry["reliable"] = score.reliable
        if caution := row.sources[key][0].summary.cautions.get(key):
            entry["caution"] = caution
        floor = score.floor
        entry |= {"floor": floor and floor.value, "above_floor": score.above_floor}
        entry |= {"floor_baseline": floor.baseline, "floor_p": floor.p} if floor else {}
        found[key] = entry | ({"outdated": True} if score.outdated else {})
    return found
