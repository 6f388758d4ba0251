"""Choose among options: by their likelihood after a prompt or, behind an endpoint, by letter."""

from collections.abc import Sequence
from pathlib import Path

from idiomgrid.builtin.choice.metrics import NAMES
from idiomgrid.builtin.choice.questions import Question, read_questions
from idiomgrid.data.records import Dataset
from idiomgrid.spec.benchmark import Cell
from idiomgrid.spec.data import Data
from idiomgrid.spec.scoring import Scoring
from idiomgrid.store.steps import Step
from idiomgrid.tasks.base import task
from idiomgrid.tasks.generative.planning import CellPlan
from idiomgrid.tasks.generative.task import GenerativeTask
from idiomgrid.tasks.scoring.selection import key_of


@task("choice")
class Choice(GenerativeTask):
    record_type = Question
    metrics = NAMES
    answer_fields = ("answer",)
    continues_prompt = prefers_likelihoods = True
    where_to_get_data = "Name a table with the columns context, option1, option2 and answer (see docs/suite.md)."

    def read(self, path: Path, settings: Data, *, decode_pictures: bool) -> Dataset[Question]:
        return read_questions(path, settings, decode_pictures=decode_pictures)

    def default_prompt(self, dataset: Dataset[Question]) -> str:
        return "{context}"

    def predictions(self, plan: CellPlan) -> Step:
        if not plan.abilities.likelihoods:
            return plan.on_model("letters", f"{__package__}.letters:ask", generates=True)
        return plan.on_model("likelihoods", f"{__package__}.likelihoods:predict")

    def score_files(
        self, gold: Path, predictions: Path, scoring: Scoring, data: Data, split: str | None = None
    ) -> dict[str, float]:
        """Predictions number the options as the gold does."""
        numbering = {key_of(name): {"first_option": data.first_option} for name in NAMES}
        scoring = scoring.model_copy(update={"options": numbering | scoring.options})
        return super().score_files(gold, predictions, scoring, data, split)

    def warnings(self, cell: Cell, dataset: Dataset[Question]) -> Sequence[str]:
        found, settings = list(super().warnings(cell, dataset)), cell.settings
        evaluated = sum(question.split == settings.evaluation.split for question in dataset.records)
        learns = any(variant.base != "zero_shot" or variant.set for variant in settings.variants) or settings.shots
        chosen = settings.data.source or "split" in settings.data.model_fields_set
        if evaluated < len(dataset.records) and not (learns or chosen):
            found.append(
                f"only the {settings.evaluation.split} split is scored, {evaluated} of {len(dataset.records)} rows; "
                "for a file without a split of its own, data.split: {train: 0, validation: 0, test: 1} scores them all"
            )
        return found
