"""Explain an idiom: its literal translation, then its meaning."""

from pathlib import Path

from idiomgrid.data.corpus import read_corpus as read
from idiomgrid.data.predictions import read_predictions
from idiomgrid.data.records import Dataset, Idiom
from idiomgrid.models.variants import VARIANTS
from idiomgrid.spec.benchmark import Cell
from idiomgrid.spec.data import Data
from idiomgrid.spec.scoring import Scoring
from idiomgrid.store.steps import Step
from idiomgrid.tasks.generative import planning
from idiomgrid.tasks.generative.planning import outside_steps, warnings
from idiomgrid.tasks.scoring import score_texts

__all__ = ["VARIANTS", "WHERE_TO_GET_DATA", "outside_steps", "read", "score_files", "steps", "warnings"]

WHERE_TO_GET_DATA = (
    "Name a table with the columns idiom, language and meaning (see docs/data.md). "
    "The HybridMoE paper's corpus, Varnika, has to be asked of its authors."
)


def default_prompt(dataset: Dataset[Idiom]) -> str:
    if any(record.literal for record in dataset.records):
        return "Give in English the literal translation and the meaning of this idiom: {text}"
    return "Give in English the meaning of this idiom: {text}"


def steps(cell: Cell, data: Step, dataset: Dataset[Idiom]) -> Step:
    return planning.steps(cell, data, dataset, default_prompt(dataset))


def score_files(gold: Path, predictions: Path, scoring: Scoring, data: Data) -> dict[str, float]:
    records = read(gold, data, decode_pictures=False).records
    given = read_predictions(predictions, records)
    return score_texts([record for record in records if record.id in given], given, scoring)
