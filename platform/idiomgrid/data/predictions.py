"""Reads anyone's predictions, and matches them to gold records."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from idiomgrid.data.checks import odd_characters
from idiomgrid.data.languages import language_code
from idiomgrid.data.problems import Problems, some
from idiomgrid.data.records import Record
from idiomgrid.data.replies import without_reasoning
from idiomgrid.data.sheets import ABSENT
from idiomgrid.data.tables import TableRow, as_list, read_table
from idiomgrid.data.text import check_intact, keyword, match_key, match_keys, plain_key
from idiomgrid.errors import InputError

_WHERE_IDS_ARE = "`idiomgrid data TASK FILE --json` shows the ids"
_ALIASES = {"prediction": ["predictions"], "claim": ["hypothesis"], "predicted_label": ["pred_label"]}
# The layout of FLUTE's shared task. `label` and `explanation` are never read: they may be copies of the gold.
_IN_TWO_PARTS = ["predicted_label", "model_explanation"]


class UnmatchedError(InputError):
    """Some gold rows have no prediction."""


def read_predictions(path: Path, records: Sequence[Record], warnings: list[str] | None = None) -> dict[str, str]:
    """Each record's prediction by id, in the records' order. The file covers all the records, or exactly one split.

    `warnings` gets what the user should be told of the file.
    """
    problems = Problems(warnings)
    gold = _Gold(records)
    labels = records[0].answer_labels
    required, optional = ([], ["prediction", *_IN_TWO_PARTS]) if labels else (["prediction"], [])
    optional += ["id", "language", *gold.columns]
    rows = read_table(path, required=required, optional=optional, aliases=_ALIASES, problems=problems)
    if not rows:
        problems.check()
    if not {"prediction", "predicted_label"} & rows[0].positions.keys():
        raise InputError(f"{path}: needs a column 'prediction', or 'predicted_label' and 'model_explanation'")
    use_ids = gold.goes_by_id(path, rows)

    matched: dict[str, TableRow] = {}
    texts: dict[str, str] = {}
    for row in rows:
        with problems.at(row.where):
            record = gold.with_id(row) if use_ids else gold.with_words(row, matched)
            first = matched.setdefault(record.id, row)
            if first is not row:
                raise InputError(f"{_name(record)} is repeated ({first.where})")
            with problems.at(f"{row.where}: {_name(record)}"):
                texts[record.id] = _prediction(row, labels)
    missing = [record for record in _expected(records, matched) if record.id not in matched]
    for record in missing:
        problems.add(path, f"the row for {_name(record)} is missing")
    problems.check(UnmatchedError if missing else InputError)
    wordless = [matched[id_].where for id_, text in texts.items() if not any(map(str.isalnum, text))]
    if wordless:
        problems.warnings.append(
            f"{len(wordless)} of {len(texts)} predictions hold no word, and are scored as they are: {some(wordless)}"
        )
    labelled = [row for row in rows if "predicted_label" in row.positions]
    odd = [row.where for row in labelled if keyword(_answer(row, "predicted_label")) not in labels]
    if odd:
        problems.warnings.append(f"{len(odd)} predicted labels are not {' or '.join(labels)}: {some(odd)}")
    problems.warnings += odd_characters(rows)
    return {record.id: texts[record.id] for record in records if record.id in texts}


def _name(record: Record) -> str:
    return f"{record.text!r} (id {record.id})" if hasattr(record, "text") else f"id {record.id}"


def _expected(records: Sequence[Record], matched: Mapping[str, TableRow]) -> Sequence[Record]:
    splits = {record.split for record in records if record.id in matched}
    return [record for record in records if record.split in splits] if len(splits) == 1 else records


def _prediction(row: TableRow, labels: Sequence[str]) -> str:
    if "predicted_label" not in row.positions:
        return _answer(row, "prediction")
    label = _answer(row, "predicted_label").rstrip(".")
    words = next((_answer(row, name) for name in ("model_explanation", "prediction") if name in row.positions), "")
    if keyword(label) in labels and keyword(words).startswith(keyword(label)):
        return words
    return ". ".join(filter(None, [label, words]))


def _answer(row: TableRow, name: str) -> str:
    if row.raw[row.positions[name]] is ABSENT:
        raise InputError(f'{name} is missing or null; write "" for an answer that was empty')
    text = without_reasoning(row.cells[name])
    if text is None:
        raise InputError(f'{name} is reasoning that never ends, and no answer; ask again, or write "" to score it')
    if as_list(text) is not None:
        raise InputError(f"{name} is a list, where one answer is expected: {text[:60]}")
    # A model may well answer with one run of question marks. Several, one for each word, are a lost text.
    if set(text) != {"?"}:
        check_intact(text, in_earnest=True)
    return text


class _Gold:
    """Finds a row's record by its id, or by its words, such as a claim and its premise."""

    def __init__(self, records: Sequence[Record]) -> None:
        self.columns = records[0].found_by
        self._by_id = {record.id: record for record in records}
        self._by_words: dict[str, list[Any]] = defaultdict(list)
        for record in sorted(records, key=lambda record: record.id) if self.columns else ():
            for key in match_keys(getattr(record, self.columns[0]), record.language):
                self._by_words[key].append(record)

    def goes_by_id(self, path: Path, rows: Sequence[TableRow]) -> bool:
        if not (self.columns and self.columns[0] in rows[0].positions):
            if "id" not in rows[0].positions:
                others = f" or {' and '.join(self.columns)}" if self.columns else ""
                raise InputError(f"{path}: needs a column id{others}; {_WHERE_IDS_ARE}")
            return True
        ids = [row.cells["id"] for row in rows]
        # Beside the words, ids that the gold file knows nothing of are the writer's own numbering. FLUTE's repeat.
        return any(id_ in self._by_id for id_ in ids) and not (len(self.columns) > 1 and len(set(ids)) < len(ids))

    def with_id(self, row: TableRow) -> Record:
        record: Any = self._by_id.get(row.cells["id"])
        if record is None:
            raise InputError(f"id {row.cells['id']!r} is not in the gold file; {_WHERE_IDS_ARE}")
        for name in self.columns:
            words, own = row.cells.get(name), getattr(record, name, None)
            if words and own and set(match_keys(words, record.language)).isdisjoint(match_keys(own, record.language)):
                raise InputError(f"id {record.id!r} is {own!r} in the gold file, not {words!r}")
        return record

    def with_words(self, row: TableRow, taken: Mapping[str, TableRow]) -> Record:
        words, further = row.text(self.columns[0]), [name for name in self.columns[1:] if row.cells[name]]
        # As written or, failing that, with capitals read as in Turkish.
        found = next((self._by_words[key] for key in match_keys(words, "tr") if key in self._by_words), [])
        for name in further:
            found = [one for one in found if match_key(getattr(one, name) or "") == match_key(row.cells[name])]
            found = [one for one in found if getattr(one, name) == row.cells[name]] or found
        if len(found) > 1 and row.cells["language"]:
            found = [record for record in found if record.language == language_code(row.cells["language"])]
        found = [record for record in found if plain_key(record.text) == plain_key(words)] or found
        found = [record for record in found if record.text == words] or found
        if not found:
            others = "".join(f" with this {name}" for name in further)
            raise InputError(f"{self.columns[0]} {words!r}{others} is not in the gold file")
        # FLUTE repeats a few pairs whole. Their rows are taken in turn.
        if len(found) > 1 and not (further and len({getattr(record, "label", None) for record in found}) == 1):
            raise InputError(f"the gold file has {words!r} {len(found)} times, so name rows by id; {_WHERE_IDS_ARE}")
        return next((record for record in found if record.id not in taken), found[0])
