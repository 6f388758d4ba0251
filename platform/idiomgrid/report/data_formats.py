"""JSON and CSV, for scripts and spreadsheets."""

import csv
import io
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

from idiomgrid.report.board import Board
from idiomgrid.report.comparisons import Comparison, by_first, compare, compare_parts
from idiomgrid.report.document import Report
from idiomgrid.report.overview import Overview
from idiomgrid.report.rows import Row
from idiomgrid.report.sensitivity import sensitivity
from idiomgrid.report.tables import COSTS

_POWER = ("least_difference", "least_difference_corrected", "items_needed", "items_needed_corrected")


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
        last |= {"unfinished": entry.get("unfinished")} if report.unfinished else {}
        whole = {name: entry[name] for name in ("unread", "replies") if entry.get("replies")}
        whole |= {name: entry.get(name) for name in _POWER if report.power}
        lines.append(names | {"part": "all"} | _flat(entry["metrics"]) | entry.get("cost", {}) | last | whole)
        for by, parts in entry.get("by", {}).items():
            for name, part in parts.items():
                place = {"part_rank": entry["parts"][by][name]["rank"]}
                lines.append(names | {"rank": None, "part": f"{by}: {name}"} | _flat(part) | last | place)
    late = ["baseline", "warnings", "part_rank", "sample", "unfinished", "unread", "replies", *_POWER]
    found = dict.fromkeys(chain.from_iterable(lines))
    header = sorted(found, key=lambda name: (name in late, name in COSTS))
    rows = [list(map(line.get, header)) for line in lines]
    return csv_text([header, *rows]) if lines else ""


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
    """The scores as columns: each value under its metric's key, and each other figure under `KEY_NAME`."""
    columns = {}
    for key, score in metrics.items():
        for name, value in score.items():
            if value is not None and name not in ("signature", "higher_is_better", "floor_baseline"):
                columns[key if name == "value" else f"{key}_{name}"] = value
    return columns


def entries(report: Report, *, tested: bool) -> Iterator[dict[str, Any]]:
    """One for each row. Tests between rows take the most time, and are left out unless `tested`."""
    means = _means(report.overviews if tested else ())
    awaited = {(cell.benchmark, cell.model, cell.variant) for cell in report.unfinished}
    for number, board in enumerate(report.boards, 1):
        standings = _standings(board, tested=tested)
        parts = {by: _parts(board, by, baselines=report.baselines, tested=tested) for by in report.by}
        between = {by: compare_parts(board, board.headline, by) for by in report.by if tested}
        power = _power(board, report.power)
        for row in [row for _, row in board.ranking] + (board.baselines if report.baselines else []):
            scores_by_part = {}
            standings_by_part = {}
            for by, of_rows in parts.items():
                scores_by_part[by] = {name: _metrics(own) for name, own, _ in of_rows[row]}
                standings_by_part[by] = {name: standing for name, _, standing in of_rows[row]}
            yield {
                **_entry(board, row),
                **standings[row],
                "board": number,
                "by": scores_by_part,
                "parts": standings_by_part,
                "between_parts": {by: list(map(_between_parts, tests.get(row, ()))) for by, tests in between.items()},
                "means": means[row],
                **power,
                "unfinished": not row.baseline and (row.record.benchmark, *row.names) in awaited,
            }
    for paper in report.published:
        yield from paper.entries


def _parts(board: Board, by: str, *, baselines: bool, tested: bool) -> dict[Row, list[tuple[str, Row, dict[str, Any]]]]:
    """For each row and part: the part's name, the row on those items, and its standing there."""
    found = defaultdict(list)
    for name, part in board.parts(by).items():
        standings = _standings(part, tested=tested)
        pairs = list(zip(board.rows, part.rows, strict=True))
        pairs += zip(board.baselines, part.baselines, strict=True) if baselines else ()
        for row, own in pairs:
            found[row].append((name, own, standings[own]))
    return found


def _means(overviews: Sequence[Overview]) -> dict[Row, list[dict[str, Any]]]:
    """The means that each row counts in, those of the main overview first."""
    found = defaultdict(list)
    for group in chain.from_iterable(overview.groups for overview in overviews):
        tests = by_first(group.comparisons)
        for mean in group.means.values():
            entry = {
                "group": group.name,
                "sets": [one.benchmark for one in group.scaled],
                "items": [one.board.items for one in group.scaled],
                "value": mean.value,
                **_bounds(mean.bounds),
                "unfinished": group.unfinished,
                "comparisons": [_comparison(test, test.second.rows[0]) for test in tests[mean]],
            }
            for row in mean.rows:
                found[row].append(entry)
    return found


def _power(board: Board, difference: float | None) -> dict[str, Any]:
    """For two rows alone, and with the board's correction for its number of pairs."""
    found = sensitivity(board)
    figures = {
        "least_difference": found and found.least_difference(),
        "least_difference_corrected": found and found.least_difference(found.pairs),
    }
    if difference:
        figures["items_needed"] = found and found.items_needed(difference)
        figures["items_needed_corrected"] = found and found.items_needed(difference, found.pairs)
    return figures


def _comparison(test: Comparison[Any], against: Row) -> dict[str, Any]:
    return {"against": row_names(against), **_test(test)}


def _between_parts(test: Comparison[str]) -> dict[str, Any]:
    return {"ahead": test.first, "behind": test.second, **_test(test)}


def _test(test: Comparison[Any]) -> dict[str, Any]:
    figures = {name: getattr(test, name) for name in ("difference", "p", "p_holm", "p_welch")}
    return {**figures, **_bounds(test.bounds), "verdict": test.conclusion}


def _standings(board: Board, *, tested: bool) -> dict[Row, dict[str, Any]]:
    """Each row's rank and tests. A baseline has neither."""
    tests = by_first(compare(board, board.headline) if tested else ())
    found: dict[Row, dict[str, Any]] = defaultdict(lambda: {"items": board.items, "rank": None, "comparisons": []})
    for place, row in board.ranking:
        comparisons = [{"metric": board.headline} | _comparison(test, test.second) for test in tests[row]]
        found[row] = {"items": board.items, "rank": place, "comparisons": comparisons}
    return found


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
        "unread": row.unread,
        "replies": row.replies,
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
        caution = row.sources[key][0].summary.cautions.get(key)
        if caution:
            entry["caution"] = caution
        floor = score.floor
        entry |= {"floor": floor and floor.value, "above_floor": score.above_floor}
        entry |= {"floor_baseline": floor.baseline, "floor_p": floor.p} if floor else {}
        found[key] = entry | ({"outdated": True} if score.outdated else {})
    return found
