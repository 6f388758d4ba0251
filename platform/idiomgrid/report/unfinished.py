"""The cells that a run has started, and that have no score yet."""

from collections.abc import Sequence

from idiomgrid.report.naming import counted, listed
from idiomgrid.report.results import Result
from idiomgrid.store.cells import CellRecord


def unfinished_cells(records: Sequence[CellRecord], results: Sequence[Result]) -> list[CellRecord]:
    """Those of the records that lack a result, less sweep trials and attempts that a later run replaced."""

    def names(record: CellRecord) -> tuple[object, ...]:
        return record.benchmark, record.model, record.variant, record.seed, record.data_hash

    scored = {result.record.id for result in results}
    last_scored = {names(one.record): one.last_run for one in sorted(results, key=lambda one: one.last_run)}
    return [
        record
        for record in records
        if record.id not in scored
        and record.sweep is None
        and (record.last_run or record.created) > last_scored.get(names(record), 0)
    ]


def unfinished_notice(cells: Sequence[CellRecord]) -> list[str]:
    """A line that says what is missing, or none."""
    if not cells:
        return []
    names = [f"{cell.model} {cell.variant} seed {cell.seed} on {cell.benchmark}" for cell in cells]
    missing = f"{counted(len(cells), 'result')}: {listed(list(dict.fromkeys(names)))}"
    return [f"This run is unfinished, so scores, ranks and means may change. It still lacks {missing}."]
