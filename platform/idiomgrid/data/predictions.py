"""Reads anyone's predictions, and matches them to gold records."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from idiomgrid.data.languages import language_code
from idiomgrid.data.problems import Problems
from idiomgrid.data.records import Claim, Idiom
from idiomgrid.data.tables import Row, read_table
from idiomgrid.data.text import match_key
from idiomgrid.errors import InputError

Gold = Idiom | Claim
_WHERE_IDS_ARE = "`idiomgrid data TASK FILE --json` shows the ids"


def read_predictions(path: Path, records: Sequence[Gold]) -> dict[str, str]:
    """Each record's prediction by id, in the records' order. The file covers all the records, or exactly one split."""
    problems = Problems()
    rows = read_table(
        path,
        required=["prediction"],
        optional=["id", "idiom", "language"],
        aliases={"prediction": ["predictions"]},
        problems=problems,
    )
    by_id = {record.id: record for record in records}
    by_idiom = defaultdict(list)
    for record in records:
        if isinstance(record, Idiom):
            by_idiom[match_key(record.idiom)].append(record)
    columns = rows[0].positions if rows else {"id": 0}
    can_use_idioms = "idiom" in columns and bool(by_idiom)
    if "id" not in columns and not can_use_idioms:
        raise InputError(f"{path}: needs a column {'idiom or id' if by_idiom else 'id'}; {_WHERE_IDS_ARE}")
    # Beside idioms, ids that the gold file knows nothing of are the writer's own numbering.
    use_ids = not can_use_idioms or any(row.cells["id"] in by_id for row in rows)

    matched: dict[str, Row] = {}
    for row in rows:
        with problems.at(row.where):
            record = _with_id(row, by_id) if use_ids else _with_idiom(row, by_idiom)
            if (first := matched.setdefault(record.id, row)) is not row:
                raise InputError(f"{_name(record)} is repeated ({first.where})")
    for record in _expected(records, matched):
        if record.id not in matched:
            problems.add(path, f"the row for {_name(record)} is missing")
    problems.check()
    return {record.id: matched[record.id].cells["prediction"] for record in records if record.id in matched}


def _name(record: Gold) -> str:
    return f"{record.text!r} (id {record.id})"


def _expected(records: Sequence[Gold], matched: Mapping[str, Row]) -> Sequence[Gold]:
    splits = {record.split for record in records if record.id in matched}
    return [record for record in records if record.split in splits] if len(splits) == 1 else records


def _with_id(row: Row, by_id: Mapping[str, Gold]) -> Gold:
    record = by_id.get(row.cells["id"])
    if record is None:
        raise InputError(f"id {row.cells['id']!r} is not in the gold file; {_WHERE_IDS_ARE}")
    if isinstance(record, Idiom) and row.cells["idiom"] and match_key(row.cells["idiom"]) != match_key(record.idiom):
        raise InputError(f"id {record.id!r} is {record.idiom!r} in the gold file, not {row.cells['idiom']!r}")
    return record


def _with_idiom(row: Row, by_idiom: Mapping[str, list[Idiom]]) -> Idiom:
    idiom = row.cells["idiom"]
    found = by_idiom.get(match_key(idiom), [])
    if len(found) > 1 and row.cells["language"]:
        found = [record for record in found if record.language == language_code(row.cells["language"])]
    found = [record for record in found if record.idiom == idiom] or found
    if not found:
        raise InputError(f"idiom {idiom!r} is not in the gold file")
    if len(found) > 1:
        raise InputError(f"the gold file has {idiom!r} {len(found)} times, so name rows by id; {_WHERE_IDS_ARE}")
    return found[0]
