"""AdMIRe: put five pictures in order of how well they show a compound as a sentence uses it."""

from pathlib import Path
from typing import Annotated

from idiomgrid.api.tasks.base import ComputedTask, Evaluated, task
from idiomgrid.api.work import Prediction
from idiomgrid.builtin.admire import idiomranker, llm, sense_first  # noqa: F401  (they register)
from idiomgrid.builtin.admire.ranker import Ranker, write_orders
from idiomgrid.builtin.admire.records import RankingItem
from idiomgrid.builtin.admire.release import read_release
from idiomgrid.builtin.admire.rows import CellRows, seen_note, seen_rows
from idiomgrid.builtin.admire.scoring import score, score_submission
from idiomgrid.builtin.admire.submissions import read_submission
from idiomgrid.builtin.admire.submitting import rank_files
from idiomgrid.data.records import Dataset
from idiomgrid.data.splits import Partition
from idiomgrid.engine.scoring.files import Scores
from idiomgrid.errors import InputError
from idiomgrid.spec.base import UNHASHED, Settings, digest
from idiomgrid.spec.benchmark import Cell
from idiomgrid.spec.data import Data
from idiomgrid.spec.scoring import Scoring
from idiomgrid.store.steps import Job

_ENTRY = {"id", "name", "revision", "variants", "set", "engine"}


class Submission(Settings):
    orders: Annotated[dict[str, tuple[str, ...]], UNHASHED]
    digest: str
    """Of the orders, which are too many to show among a cell's settings."""


@task("admire")
class AdmireTask(ComputedTask):
    record_type, method_type = RankingItem, Ranker
    metrics = ("top1", "dcg", "ndcg", "spearman")
    first_benchmark = "admire"
    purpose = "to rank pictures for an expression"
    citation = "pickard-etal-2025-semeval"
    where_to_get_data = (
        "Download AdMIRe's Subtask A from https://doi.org/10.15131/shef.data.28436600, unpack it, and name the folder."
    )
    read, rank_files = staticmethod(read_release), staticmethod(rank_files)

    def rows(self, cell: Cell, dataset: Dataset[RankingItem]) -> CellRows:
        ranker = self.methods.get(cell.method, Ranker)
        return CellRows(cell, dataset.records, ranker.train_on, ranker.train_languages)

    def prediction(self, cell: Cell, dataset: Dataset[RankingItem]) -> Prediction:
        ranker, rows, settings = self.methods[cell.method], self.rows(cell, dataset), cell.settings
        foreign = {
            "evaluation.shuffle_pictures": settings.evaluation.shuffle_pictures,
            "shots": settings.shots,
            "prompt": settings.prompt,
            "system_prompt": settings.system_prompt,
            "quantization": settings.quantization,
            "chat": not settings.chat,
        }
        given = [name for name, value in foreign.items() if value]
        if given:
            raise InputError(*(f"{name} is a setting of the generative tasks, not of admire" for name in given))
        if cell.model.backend != ("endpoint" if ranker.remote else "transformers"):
            needed = "a model with a base_url" if ranker.remote else "a model's weights"
            raise InputError(f"{cell.label}: {cell.method} needs {needed}, not the engine {cell.model.backend}")
        obeyed = {"base_url", "api_key_env", "requests", "temperature"} if ranker.remote else {"trust_remote_code"}
        # As it was written, since planning adds to the cell's own entry.
        entry = next((one for one in settings.models if one.name == cell.model.name), cell.model)
        given = list(entry.model_dump(exclude_defaults=True, exclude=obeyed | _ENTRY))
        if given:
            raise InputError(*(f"{entry.name}: {cell.method} has no use for {name}" for name in given))
        if ranker.pictures:
            rows.require_pictures()
        return ranker.prediction(rows)

    def outside_prediction(self, cell: Cell, dataset: Dataset[RankingItem], file: Path) -> Prediction:
        rows = self.rows(cell, dataset).evaluated
        orders = dict(zip([row.id for row in rows], read_submission(file, rows), strict=True))
        settings = Submission(orders=orders, digest=digest(orders))
        return Prediction("outside orders", store_submission, settings, light=True)

    def evaluated(self, cell: Cell, dataset: Dataset[RankingItem]) -> Evaluated:
        rows = self.rows(cell, dataset)
        return Evaluated(rows.evaluated, rows.split_name, _notes(rows, dataset), score)

    def partitions(self, cell: Cell, dataset: Dataset[RankingItem]) -> list[Partition[RankingItem]]:
        rows = self.rows(cell, dataset)
        rounds = list(enumerate(zip(rows.trained or [[]], rows.prediction.rounds(rows.items), strict=True)))
        return [Partition(fold if len(rounds) > 1 else None, train, [], tested) for fold, (train, tested) in rounds]

    def warnings(self, cell: Cell, dataset: Dataset[RankingItem]) -> list[str]:
        return [f"{cell.model.name} {cell.variant}: {note}" for note in _notes(self.rows(cell, dataset), dataset)]

    def score_files(
        self, gold: Path, predictions: Path, scoring: Scoring, data: Data, split: str | None = None
    ) -> Scores:
        if split:
            raise InputError("--split: each AdMIRe file is one split; name that file as the gold")
        return score_submission(self.metrics, gold, predictions, scoring, data)


def store_submission(job: Job[Submission]) -> None:
    write_orders(job.output.folder, job.settings.orders)


def _notes(rows: CellRows, dataset: Dataset[RankingItem]) -> list[str]:
    seen = seen_rows(rows.items, rows.training, rows.prediction, dataset.picture_digests.__getitem__)
    return list(filter(None, [seen_note(list(seen.values()), "evaluated rows")]))
