"""AdMIRe: put five pictures in order of how well they show a compound as a sentence uses it.

A row is a choice whose gold is an order. The task chooses a cell's rows, and leaves the rest to the cell's `Ranker`:
the trainings of each fold, and the inquiry that orders the rows.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from idiomgrid import Abilities, Cell, CrossEncoderSettings, Data, Dataset, Fitting, GenerativeTask, InputError, task
from idiomgrid.builtin.admire import idiomranker, llm, sense_first  # noqa: F401  (they register)
from idiomgrid.builtin.admire.exposure import Exposure, exposures_by_id, seen_note
from idiomgrid.builtin.admire.orders import Orders
from idiomgrid.builtin.admire.ranker import Ranker, RankerTraining
from idiomgrid.builtin.admire.records import SENSES, RankingItem
from idiomgrid.builtin.admire.release import read_release
from idiomgrid.builtin.admire.rows import AdmireRows, choose_rows, rows_of
from idiomgrid.builtin.admire.settings import Admire
from idiomgrid.builtin.admire.submissions import read_gold, read_submission
from idiomgrid.builtin.admire.submitting import rank_files

_OF_EVERY_MODEL = {"id", "name", "revision", "variants", "set", "engine"}
_OF_AN_ENDPOINT = {"base_url", "api_key_env", "requests", "temperature"}
_OF_WEIGHTS = {"trust_remote_code"}


@task("admire")
class AdmireTask(GenerativeTask):
    record_type, method_type = RankingItem, Ranker
    metrics = ("top1", "dcg", "ndcg", "spearman")
    has_prompt = False
    report_parts = {"sense": (), "seen": tuple(exposure.label for exposure in reversed(Exposure))}  # noqa: RUF012
    first_benchmark = "admire"
    purpose = "to rank pictures for an expression"
    citation = "pickard-etal-2025-semeval"
    where_to_get_data = (
        "Download AdMIRe's Subtask A from https://doi.org/10.15131/shef.data.28436600, unpack it, and name the folder."
    )
    read, rank_files = staticmethod(read_release), staticmethod(rank_files)

    # Planning

    def rows(self, cell: Cell, dataset: Dataset[RankingItem]) -> AdmireRows:
        ranker = self.methods.get(cell.method)
        if ranker is None:
            return choose_rows(cell, dataset.records).model_copy(update={"is_outside": True})
        return choose_rows(cell, dataset.records, ranker.train_on, ranker.train_languages)

    def default_prompt(self, dataset: Dataset[RankingItem]) -> str:
        return ""

    def wordings(self, cell: Cell) -> list[Cell]:
        """A chat's limit of tokens is `admire.llm.max_tokens`, and its pictures go at their full size."""
        settings = cell.settings
        limit = settings.section(Admire).llm.max_tokens
        changes = {
            "generation": settings.generation.model_copy(update={"max_new_tokens": limit}),
            "pictures": settings.pictures.model_copy(update={"max_pixels": None}),
        }
        return [replace(cell, settings=settings.model_copy(update=changes))]

    def inquiry(self, cell: Cell, dataset: Dataset[RankingItem]) -> Orders:
        ranker = self._ranker(cell)
        _check_settings(cell)
        _check_model(cell, ranker)
        return ranker.inquiry(cell)

    def cross_encoder(self, cell: Cell) -> CrossEncoderSettings | None:
        return self._ranker(cell).cross_encoder(cell)

    def trainings(self, cell: Cell, dataset: Dataset[RankingItem], fold: int | None) -> list[Fitting]:
        ranker, rows = self._ranker(cell), self.rows(cell, dataset)
        if rows.training is None:
            return []
        training = RankerTraining(rows=rows.training, round=fold or 0, method_source=ranker.source)
        return ranker.trainings(cell, training, training.select(dataset.records))

    def check(self, cell: Cell, dataset: Dataset[RankingItem], abilities: Abilities) -> None:
        ranker = self._ranker(cell)
        if not ranker.inquiry(cell).shows_pictures(ranker):
            return
        used = [row for part in self.partitions(cell, dataset) for row in (*part.train, *part.evaluated)]
        lacking = sorted({f"{row.language} {row.part}" for row in used if not row.candidates[0].picture})
        if lacking:
            raise InputError(
                f"{cell.label} needs pictures, and the {', '.join(lacking)} rows have none. They belong in a "
                "folder for each compound, beside the table; or choose other variants with --only"
            )

    def _ranker(self, cell: Cell) -> Ranker:
        return cast(Ranker, self.method_of(cell))

    # Reports

    def notes(self, cell: Cell, dataset: Dataset[RankingItem]) -> list[str]:
        seen = exposures_by_id(self.partitions(cell, dataset), dataset.picture_digests.__getitem__)
        note = seen_note(list(seen.values()), "evaluated rows")
        return [note] if note else []

    def warnings(self, cell: Cell, dataset: Dataset[RankingItem]) -> list[str]:
        return [f"{cell.model.name} {cell.variant}: {note}" for note in self.notes(cell, dataset)]

    def report_items(self, data: Any, rows: AdmireRows, predictions: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
        def stored_name(picture: str) -> str:
            return str(data.picture(picture).name)

        seen = exposures_by_id(rows.partitions(data.records), stored_name)
        items = {}
        for row in rows_of(data.records, rows.parts):
            # An order is shown as its pictures' stored files or, for data without pictures, as their names.
            shown = {one.name: stored_name(one.picture) if one.picture else one.name for one in row.candidates}
            items[row.id] = {
                "text": f"{row.compound}: {row.sentence}",
                "sense": row.sense,
                "seen": "unknown" if rows.is_outside else seen[row.id].label,
                "gold": [shown[name] for name in row.order or ()],
                "prediction": [shown[name] for name in predictions[row.id] or ()],
            }
        return items

    # Anyone's submissions

    def read_predictions(
        self, file: Path, records: Sequence[RankingItem], evaluated: Sequence[RankingItem]
    ) -> dict[str, list[str]]:
        orders = read_submission(file, evaluated)
        return {row.id: list(order) for row, order in zip(evaluated, orders, strict=True)}

    def score_files(
        self,
        gold: Path,
        predictions: Path,
        data: Data,
        split: str | None,
        score: Callable[[Sequence[Any], Sequence[Any]], Any],
    ) -> Any:
        """Each metric over all rows, and as `<metric>_<sense>` over the rows of each sense that gold names."""
        if split:
            raise InputError("--split: each AdMIRe file is one split; name that file as the gold")
        warnings: list[str] = []
        truths = read_gold(gold, data, warnings)
        orders = read_submission(predictions, truths)
        scores = score(truths, orders)
        scores.warnings += warnings
        for sense in SENSES:
            places = [place for place, truth in enumerate(truths) if truth.sense == sense]
            if places:
                part = score([truths[place] for place in places], [orders[place] for place in places])
                scores.update({f"{key}_{sense}": value for key, value in part.items()})
        return scores


def _check_settings(cell: Cell) -> None:
    settings = cell.settings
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


def _check_model(cell: Cell, ranker: Ranker) -> None:
    """Refuses a model of the wrong kind, and a setting of its entry that the ranker would ignore."""
    if cell.model.backend != ("endpoint" if ranker.remote else "transformers"):
        needed = "a model with a base_url" if ranker.remote else "a model's weights"
        raise InputError(f"{cell.label}: {cell.method} needs {needed}, not the engine {cell.model.backend}")
    obeyed = _OF_EVERY_MODEL | (_OF_AN_ENDPOINT if ranker.remote else _OF_WEIGHTS)
    # As it was written, since planning adds to the cell's own entry.
    entry = next((one for one in cell.settings.models if one.name == cell.model.name), cell.model)
    given = list(entry.model_dump(exclude_defaults=True, exclude=obeyed))
    if given:
        raise InputError(*(f"{entry.name}: {cell.method} has no use for {name}" for name in given))
