"""Ranks any AdMIRe files with a stored cell, and writes the submission."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from idiomgrid import Data, Dataset, InputError, Inquiry, Problems, StepError, Tables
from idiomgrid.builtin.admire.exposure import Exposure, exposures, seen_note
from idiomgrid.builtin.admire.orders import Orders
from idiomgrid.builtin.admire.ranker import RankerTraining
from idiomgrid.builtin.admire.records import RankingItem
from idiomgrid.builtin.admire.submissions import submission_text, write_submission
from idiomgrid.builtin.admire.tables import AdmireTable, submission_name


class StoredCell(Protocol):
    """What `idiomgrid rank` hands over of a finished cell."""

    name: str
    method: Any

    @property
    def data(self) -> Any:
        """The data that it ran on, as `Job.data` gives it."""

    def trainings(self, settings_type: type[RankerTraining]) -> list[RankerTraining]:
        """The settings of each of its trainings."""

    def inquiry(self, inquiry_type: type[Orders]) -> Orders:
        """The inquiry that made its predictions."""

    def ask(
        self, inquiry: Inquiry, dataset: Dataset[Any], voters: Mapping[str, Sequence[int]]
    ) -> Mapping[str, Mapping[str, Any]]:
        """Each new record's result, by the trainings whose places `voters` lists for it."""


@dataclass(frozen=True)
class _File:
    """A file to rank. Its rows are in the order of the table's."""

    table: AdmireTable
    rows: list[RankingItem]


def rank_files(cell: StoredCell, paths: Sequence[Path], target: Path, *, unseen: bool = False) -> Iterator[str]:
    """Yields warnings and progress. Every file is checked before any model loads.

    With `unseen`, a row is ranked only by the models that saw least of it, and never by one that saw its compound.
    """
    _check_target(paths, target)
    ranker = cell.method
    inquiry = cell.inquiry(ranker.inquiry_type)
    if inquiry.method_source != ranker.source:
        raise StepError(f"the code of {ranker.name} has changed since this cell ran; run it again")
    files, dataset = _read(paths, with_pictures=inquiry.shows_pictures(ranker))
    yield from (f"warning: {warning}" for warning in dataset.warnings)

    by_training = _exposures(cell, dataset)
    choose = min if unseen else max
    seen = {item: choose(own, default=Exposure.UNSEEN) for item, own in by_training.items()}
    if unseen:
        _refuse_seen_compounds(files, seen)
    for file in files.values():
        yield from _warnings_of_seen_rows(file, seen)
    voters = {item: [place for place, one in enumerate(own) if one <= seen[item]] for item, own in by_training.items()}

    inquiry.check_stored()
    yield f"ranking {len(dataset.records)} rows with {cell.name}"
    orders = {item: result["prediction"] for item, result in cell.ask(inquiry, dataset, voters).items()}
    lacking = sum(order is None for order in orders.values())
    if lacking:
        raise StepError(f"{lacking} rows got no order. The other answers are kept, so a second try asks only for these")

    texts = {}
    for name, file in files.items():
        texts[name] = submission_text(file.table.rows, [orders[row.id] for row in file.rows])
    write_submission(target, texts)
    yield f"wrote {target}" + (f": {', '.join(texts)}" if target.suffix.lower() == ".zip" else "")


def _check_target(paths: Sequence[Path], target: Path) -> None:
    if target.suffix.lower() not in (".tsv", ".zip") or target.is_dir():
        raise InputError(f"--to {target}: name a .tsv or a .zip file")
    if target.suffix.lower() == ".tsv" and len(paths) > 1:
        raise InputError(f"--to {target}: several files need a .zip")
    if target.resolve() in [path.resolve() for path in paths]:
        raise InputError(f"--to {target}: this would overwrite the input")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"--to {target}: {error.strerror}") from error


def _read(paths: Sequence[Path], *, with_pictures: bool) -> tuple[dict[str, _File], Dataset[RankingItem]]:
    """Each file by the name of its submission, and all their rows as one data set. No label is read."""
    problems = Problems()
    files: dict[str, _File] = {}
    pictures: dict[str, Path] = {}
    for path in paths:
        with problems.at():
            table = AdmireTable(path, Tables(Data(), problems), labels=False)
            name = submission_name(table.language, table.part)
            if name in files:
                other = files[name].table.file
                problems.add(path, f"would be {name}, as {other} is; name it submission_<language>.tsv")
            rows = table.items()
            if with_pictures:
                rows = table.with_pictures(rows, pictures, required=True)
            files[name] = _File(table, rows)
    problems.check()
    records = [row for file in files.values() for row in file.rows]
    return files, Dataset(records, pictures, problems.warnings)


def _exposures(cell: StoredCell, dataset: Dataset[RankingItem]) -> dict[str, list[Exposure]]:
    """By each row's id, what each of the cell's trainings has seen of it."""

    def stored_digest(picture: str) -> str:
        return str(cell.data.picture(picture).name)

    found: dict[str, list[Exposure]] = {row.id: [] for row in dataset.records}
    for training in cell.trainings(RankerTraining):
        trained = training.select(cell.data.records)
        seen = exposures(trained, stored_digest, dataset.records, dataset.picture_digests.__getitem__)
        for row, exposure in zip(dataset.records, seen, strict=True):
            found[row.id].append(exposure)
    return found


def _refuse_seen_compounds(files: Mapping[str, _File], seen: Mapping[str, Exposure]) -> None:
    refused = []
    for file in files.values():
        for table_row, row in zip(file.table.rows, file.rows, strict=True):
            if seen[row.id] is Exposure.SEEN_COMPOUND:
                refused.append(f"{table_row.where}: every model was trained on {row.compound!r}")
    if refused:
        raise InputError(
            f"--unseen: no fold of this cell is new to the compounds of {len(refused)} rows. Choose a cross-validated "
            "cell, such as one of admire-cv, or leave out --unseen",
            *refused,
        )


def _warnings_of_seen_rows(file: _File, seen: Mapping[str, Exposure]) -> Iterator[str]:
    own = [seen[row.id] for row in file.rows]
    note = seen_note(own)
    if not note:
        return
    yield f"warning: {file.table.file}: {note}, so a score on it may overstate the ranker. See --unseen"
    for exposure in sorted(set(own), reverse=True):
        compounds = [row.compound for row in file.rows if seen[row.id] is exposure]
        yield f"  {exposure.label} ({len(compounds)}): {', '.join(dict.fromkeys(compounds))}"
