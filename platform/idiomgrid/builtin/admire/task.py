"""AdMIRe: put five pictures in order of how well they show a compound as a sentence uses it."""

from pathlib import Path
from typing import Annotated

from idiomgrid.builtin.admire import idiomranker, llm, sense_first, similarity  # noqa: F401  (they register)
from idiomgrid.builtin.admire.file_names import Origin
from idiomgrid.builtin.admire.ranker import Ranker, write_orders
from idiomgrid.builtin.admire.records import Question
from idiomgrid.builtin.admire.release import read_release
from idiomgrid.builtin.admire.rows import CellRows, seen_note, seen_rows
from idiomgrid.builtin.admire.scoring import score_submission
from idiomgrid.builtin.admire.submissions import Gold, read_submission
from idiomgrid.data.records import Dataset
from idiomgrid.errors import InputError
from idiomgrid.spec.base import UNHASHED, Settings, digest
from idiomgrid.spec.benchmark import Cell
from idiomgrid.spec.data import Data
from idiomgrid.spec.scoring import Scoring
from idiomgrid.store.steps import Job, Step
from idiomgrid.tasks.base import METHODS, Task, task
from idiomgrid.tasks.scoring import score_step
from idiomgrid.tasks.scoring.files import Scores

__all__ = ["Admire", "Ranker"]


class Submission(Settings):
    orders: Annotated[dict[str, tuple[str, ...]], UNHASHED]
    digest: str
    """Of the orders, which are too many to show among a cell's settings."""


@task("admire")
class Admire(Task):
    record_type, method_type = Question, Ranker
    metrics = ("top1", "dcg", "ndcg", "spearman")
    first_benchmark = "admire"
    where_to_get_data = (
        "Download AdMIRe's Subtask A from https://doi.org/10.15131/shef.data.28436600, unpack it, and name the folder."
    )

    def read(self, path: Path, settings: Data, *, decode_pictures: bool) -> Dataset[Question]:
        # Each seed cuts its own folds, so they are no part of the data.
        unfolded = settings.model_copy(update={"cross_validation": None})
        return read_release(path, unfolded, decode_pictures=decode_pictures)

    def rows(self, cell: Cell, dataset: Dataset[Question]) -> CellRows:
        ranker = self.methods[cell.method]
        return CellRows(cell, dataset.records, ranker.train_on, ranker.train_languages, METHODS.origin(cell.method))

    def steps(self, cell: Cell, data: Step, dataset: Dataset[Question]) -> Step:
        ranker, rows, settings = self.methods[cell.method], self.rows(cell, dataset), cell.settings
        foreign = {
            "evaluation.shuffle_pictures": settings.evaluation.shuffle_pictures,
            "shots": settings.shots,
            "system_prompt": settings.system_prompt,
            "chat": not settings.chat,
        }
        if given := [name for name, value in foreign.items() if value]:
            raise InputError(*(f"{name} is a setting of the generative tasks, not of admire" for name in given))
        if cell.model.base_url and not ranker.remote:
            raise InputError(f"{cell.label}: {cell.method} needs a model's weights, and this model has a base_url")
        rows.check()
        if ranker.pictures:
            rows.require_pictures()
        return _score_step(rows, data, dataset, ranker.predictions(rows, data))

    def outside_steps(self, cell: Cell, data: Step, dataset: Dataset[Question], predictions: Path) -> Step:
        rows = CellRows(cell, dataset.records)
        rows.check()
        gold = [
            Gold(Origin(row.language, row.part), row.id, row.compound, row.sentence, row.order or (), row.sense)
            for row in rows.evaluated
        ]
        orders = dict(zip([row.id for row in rows.evaluated], read_submission(predictions, gold), strict=True))
        settings, work = Submission(orders=orders, digest=digest(orders)), f"{__name__}:store_submission"
        step = Step("predict", "outside orders", work, settings, {"data": data}, runs_on="driver")
        return _score_step(rows, data, dataset, step)

    def warnings(self, cell: Cell, dataset: Dataset[Question]) -> list[str]:
        notes = _notes(self.rows(cell, dataset), dataset) if cell.method in self.methods else []
        return [f"{cell.model.name} {cell.variant}: {note}" for note in notes]

    def score_files(
        self, gold: Path, predictions: Path, scoring: Scoring, data: Data, split: str | None = None
    ) -> Scores:
        if split:
            raise InputError("--split: each AdMIRe file is one split; name that file as the gold")
        return score_submission(self.metrics, gold, predictions, scoring, data)


def store_submission(job: Job[Submission]) -> None:
    write_orders(job.output.folder, job.settings.orders)


def _notes(rows: CellRows, dataset: Dataset[Question]) -> list[str]:
    if not rows.training:
        return []
    seen = list(seen_rows(rows.questions, rows.training, rows.prediction, dataset.picture_digests.__getitem__).values())
    note = seen_note(seen, "evaluated rows")
    return [note] if note else []


def _score_step(rows: CellRows, data: Step, dataset: Dataset[Question], predictions: Step) -> Step:
    work, notes = f"{__package__}.scoring:score", _notes(rows, dataset)
    return score_step(
        rows.cell, data, dataset, predictions, notes=notes, records=rows.evaluated, split=rows.split_name, work=work
    )
