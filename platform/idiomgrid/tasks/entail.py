"""Say whether a premise or a picture entails a figurative claim, and why: FLUTE and V-FLUTE."""

from pathlib import Path

from idiomgrid.data.entail import read_claims as read
from idiomgrid.data.predictions import read_predictions
from idiomgrid.data.records import Claim, Dataset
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
    "Name a file or folder of FLUTE (https://huggingface.co/datasets/ColumbiaNLP/FLUTE) or V-FLUTE "
    "(https://huggingface.co/datasets/ColumbiaNLP/V-FLUTE); see docs/data.md."
)


def default_prompt(dataset: Dataset[Claim]) -> str:
    ask = "Claim: {text}\nAnswer Entailment or Contradiction, then say why."
    if any(record.premise for record in dataset.records):
        return f"Premise: {{premise}}\n{ask}"
    return f"The picture is the premise.\n{ask}"


def steps(cell: Cell, data: Step, dataset: Dataset[Claim]) -> Step:
    return planning.steps(cell, data, dataset, default_prompt(dataset))


def score_files(gold: Path, predictions: Path, scoring: Scoring, data: Data) -> dict[str, float]:
    records = read(gold, data, decode_pictures=False).records
    given = read_predictions(predictions, records)
    return score_texts([record for record in records if record.id in given], given, scoring)
