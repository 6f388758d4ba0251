"""Choose among options: by their likelihood after a prompt, by an encoder's scores, or by letter."""

from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path

from idiomgrid.builtin.choice.encoders import EncoderPlan
from idiomgrid.builtin.choice.metrics import NAMES
from idiomgrid.builtin.choice.questions import Question, read_questions
from idiomgrid.builtin.choice.settings import ChoiceSettings
from idiomgrid.data.records import Dataset
from idiomgrid.errors import InputError
from idiomgrid.models.encoders.kinds import encoder_kind
from idiomgrid.models.folders import template_text
from idiomgrid.scoring.scripts import main_script
from idiomgrid.spec.benchmark import Cell
from idiomgrid.spec.data import Data
from idiomgrid.store.steps import Step
from idiomgrid.tasks.backends import backend_of, files_of
from idiomgrid.tasks.base import task
from idiomgrid.tasks.generative.planning import CellPlan
from idiomgrid.tasks.generative.task import GenerativeTask, Protocol

_UNSPACED = {"Chinese or Japanese", "Thai", "Lao", "Khmer", "Myanmar", "Tibetan"}


def _is_unspaced(question: Question, ending: str) -> bool:
    """`ending` is what the prompt has after its last field."""
    return {main_script(ending) or main_script(question.context), main_script("".join(question.options))} <= _UNSPACED


def _is_encoder(cell: Cell) -> bool:
    return cell.model.backend == "transformers" and encoder_kind(files_of(cell.model)) is not None


@task("choice")
class Choice(GenerativeTask):
    record_type = Question
    metrics = NAMES
    answer_fields = ("answer",)
    continues_prompt = prefers_likelihoods = True
    where_to_get_data = "Name a table with the columns context, option1, option2 and answer (see docs/choice.md)."

    def read(self, path: Path, settings: Data, *, decode_pictures: bool) -> Dataset[Question]:
        return read_questions(path, settings, decode_pictures=decode_pictures)

    def default_prompt(self, dataset: Dataset[Question]) -> str:
        return "{context}"

    def needs_pictures(self, dataset: Dataset[Question]) -> bool:
        return bool(dataset.pictures)

    def protocol(self, cell: Cell, dataset: Dataset[Question]) -> Protocol:
        """Only what differs from a trimmed prompt and a space, so that other cells keep their keys."""
        prompt, separator = self.prompt(cell, dataset), cell.settings.section(ChoiceSettings).separator
        if _is_encoder(cell) or not backend_of(cell.model).abilities(cell.model).likelihoods:
            return None
        found: dict[str, object] = {"as_typed": True} if prompt != prompt.strip() else {}
        if cell.settings.chat and (cell.model.base_url or "{" in template_text(files_of(cell.model))):
            if separator:
                raise InputError(f"choice.separator: {cell.model.name}'s chat template leaves no room; set chat: false")
        elif separator is not None or prompt[-1].isspace():
            found |= {"separator": separator or ""} if separator != " " else {}
        elif any(_is_unspaced(question, prompt.rpartition("}")[2]) for question in dataset.records):
            found["unspaced_after"] = prompt.rpartition("}")[2]
        return found or None

    def target(self, record: Question, protocol: Protocol) -> str:
        protocol = protocol or {}
        unspaced = "unspaced_after" in protocol and _is_unspaced(record, protocol["unspaced_after"])
        return protocol.get("separator", "" if unspaced else " ") + record.description

    def plan(self, cell: Cell, data: Step, dataset: Dataset[Question]) -> CellPlan:
        plan = super().plan(cell, data, dataset)
        return EncoderPlan(*(getattr(plan, field.name) for field in fields(plan))) if _is_encoder(cell) else plan

    def predictions(self, plan: CellPlan) -> Step:
        if isinstance(plan, EncoderPlan):
            return plan.on_model("option scores", f"{__package__}.encoders:predict")
        if plan.abilities.likelihoods or plan.method.overrides("answer"):
            return plan.on_model("likelihoods", f"{__package__}.likelihoods:predict")
        return plan.on_model("letters", f"{__package__}.letters:ask", generates=True)

    def warnings(self, cell: Cell, dataset: Dataset[Question]) -> Sequence[str]:
        found, settings = list(super().warnings(cell, dataset)), cell.settings
        evaluated = sum(question.split == settings.evaluation.split for question in dataset.records)
        learns = any(variant.base != "zero_shot" or variant.set for variant in settings.variants) or settings.shots
        chosen = settings.evaluation.split not in dataset.seeded_splits or "split" in settings.data.model_fields_set
        if evaluated < len(dataset.records) and not (learns or chosen):
            found.append(
                f"only the {settings.evaluation.split} split is scored, {evaluated} of {len(dataset.records)} rows; "
                "for a file without a split of its own, data.split: {train: 0, validation: 0, test: 1} scores them all"
            )
        return found
