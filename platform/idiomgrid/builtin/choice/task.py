"""Choose among options: by their likelihood after a prompt, by letter, or by an encoder's scores."""

from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, Literal, cast

from idiomgrid.builtin.choice import letters, likelihoods
from idiomgrid.builtin.choice.answers import LETTERS
from idiomgrid.builtin.choice.encoders import EncoderPlan
from idiomgrid.builtin.choice.metrics import NAMES
from idiomgrid.builtin.choice.orders import as_shown
from idiomgrid.builtin.choice.questions import Question, read_questions
from idiomgrid.builtin.choice.references import has_references
from idiomgrid.builtin.choice.settings import ChoiceSettings
from idiomgrid.data.records import Dataset
from idiomgrid.errors import InputError, UnsuitedError
from idiomgrid.models.encoders.kinds import encoder_kind
from idiomgrid.models.folders import template_text
from idiomgrid.models.interface import Part, Prompt
from idiomgrid.models.methods import METHODS
from idiomgrid.scoring.scripts import main_script
from idiomgrid.spec.benchmark import Cell
from idiomgrid.spec.data import Data
from idiomgrid.store.steps import Kind, Step
from idiomgrid.tasks.backends import backend_of, files_of
from idiomgrid.tasks.base import task
from idiomgrid.tasks.generative.planning import CellPlan
from idiomgrid.tasks.generative.prompts import Prompts, used_fields
from idiomgrid.tasks.generative.settings import TaskSettings
from idiomgrid.tasks.generative.task import GenerativeTask, Protocol

Format = Literal["continuation", "letters", "generate", "both orders", "encoder", "method"]
INSTRUCTION = "Reply with the letter of the best option alone."
CUE = "Answer:"
"""Stands before a scored letter. A model that opens its replies so has no useful likelihood for a bare one."""
_UNSPACED = {"Chinese or Japanese", "Thai", "Lao", "Khmer", "Myanmar", "Tibetan"}
_PICTURE = "\ue003"
"""Stands for an option's picture in a prompt's text."""


def _is_unspaced(question: Question, ending: str) -> bool:
    """`ending` is what the prompt has after its last field."""
    options = "".join(question.options)
    # Quick for most texts: all of those scripts come after Thai's first letter in Unicode.
    return (
        max(options) >= "ก"
        and {main_script(ending) or main_script(question.context), main_script(options)} <= _UNSPACED
    )


def _has_references(dataset: Dataset[Question]) -> bool:
    """Whether any question, or any that may be a shot, has an option that refers to others."""
    if dataset.training and _has_references(dataset.training.dataset):
        return True
    return any(has_references(question.options) for question in dataset.records)


def _has_template(cell: Cell) -> bool:
    return cell.settings.chat and bool(cell.model.base_url or "{" in template_text(files_of(cell.model)))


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

    def format(self, cell: Cell, dataset: Dataset[Question]) -> Format:
        """How this cell's model picks."""
        if cell.model.backend == "transformers" and encoder_kind(files_of(cell.model)):
            return "encoder"
        if cast(Any, METHODS[cell.method]).overrides("answer"):
            return "method"
        own, pictured = cell.settings.section(ChoiceSettings), any(one.option_images for one in dataset.records)
        if pictured and own.format == "continuation":
            raise InputError("choice.format: pictures cannot continue a prompt; choose letters or generate")
        if backend_of(cell.model).abilities(cell.model).likelihoods:
            return own.format or ("letters" if pictured else "continuation")
        return "generate" if own.format or pictured or "options" in used_fields(cell.settings.prompt) else "both orders"

    def prompt(self, cell: Cell, dataset: Dataset[Question]) -> str:
        prompt, format = super().prompt(cell, dataset), self.format(cell, dataset)
        if "options" in used_fields(prompt):
            return self.default_prompt(dataset) if format == "encoder" else prompt
        if format in ("letters", "generate"):
            return f"{prompt.rstrip()}\n{{options}}\n{INSTRUCTION}" + ("" if _has_template(cell) else f"\n{CUE}")
        return prompt

    def protocol(self, cell: Cell, dataset: Dataset[Question]) -> Protocol:
        """Only what differs from a trimmed prompt, a space and the option, so that other cells keep their keys."""
        prompt, format = self.prompt(cell, dataset), self.format(cell, dataset)
        if format == "encoder":
            return None
        if format == "both orders":
            return {"keeps_references": True} if _has_references(dataset) else None
        separator, ending = cell.settings.section(ChoiceSettings).separator, prompt.rpartition("}")[2]
        flags = {
            "as_typed": prompt != prompt.strip(),
            "lettered": format in ("letters", "generate"),
            "rotates": format != "method" and "options" in used_fields(prompt),
        }
        flags["keeps_references"] = flags["rotates"] and _has_references(dataset)
        found: dict[str, object] = {name: on for name, on in flags.items() if on}
        if _has_template(cell):
            if separator:
                raise InputError(f"choice.separator: {cell.model.name}'s chat template leaves no room; set chat: false")
            found |= {"separator": f" {CUE} "} if format == "letters" else {}
        elif separator is not None or prompt[-1].isspace():
            found |= {"separator": separator or ""} if separator != " " else {}
        elif not flags["lettered"] and any(_is_unspaced(question, ending) for question in dataset.records):
            found["unspaced_after"] = ending
        return found or None

    def prompt_fields(self, record: Question, protocol: Protocol) -> dict[str, str | None]:
        shown = as_shown(record, protocol)
        options = [_PICTURE] * len(shown.options) if shown.option_images else shown.options
        return super().prompt_fields(record, protocol) | {"options": letters.lettered(options)}

    def prompt_parts(
        self, record: Question, text: str, picture_file: Callable[[str], Path], protocol: Protocol
    ) -> list[Part]:
        """The question's pictures come first, so that all rotations share them. An option's follows its letter."""
        options = list(map(picture_file, as_shown(record, protocol).option_images or ()))
        first, *after = text.split(_PICTURE) if options else [text]
        shown = [part for pair in zip(options, after, strict=True) for part in pair] if after else options
        return [*map(picture_file, record.images), first, *(part for part in shown if part != "")]

    def target(self, record: Question, protocol: Protocol) -> str:
        protocol = protocol or {}
        unspaced = "unspaced_after" in protocol and _is_unspaced(record, protocol["unspaced_after"])
        answer = LETTERS[as_shown(record, protocol).answer] if "lettered" in protocol else record.description
        return protocol.get("separator", "" if unspaced else " ") + answer

    def plan(self, cell: Cell, data: Step, dataset: Dataset[Question]) -> CellPlan:
        plan = super().plan(cell, data, dataset)
        if self.format(cell, dataset) == "encoder":
            return EncoderPlan(*(getattr(plan, field.name) for field in fields(plan)))
        return plan

    def check_model(self, plan: CellPlan) -> None:
        super().check_model(plan)
        if pictured := [one.id for one in plan.dataset.records if one.option_images]:
            cause = f"the options of {pictured[0]} are pictures"
            if not (plan.abilities.pictures and plan.cell.model.sees_pictures):
                raise UnsuitedError(f"{plan.cell.model.name} cannot see pictures, and {cause}")
            if plan.cell.settings.shots:
                raise UnsuitedError(f"shots are shown without pictures, and {cause}; set shots to 0")

    def predictions(self, plan: CellPlan) -> Step:
        return self.asking(plan)

    def asking(self, plan: CellPlan, name: str = "", kind: Kind = "predict", work: str = "") -> Step:
        """The step in which the model answers under each of the prompts. A baseline's step has a name of its own."""
        cell, steps, prompts = plan.cell, [], []
        for prompt in dict.fromkeys([cell.settings.prompt, *cell.settings.section(ChoiceSettings).other_prompts]):
            worded = replace(cell, settings=cell.settings.model_copy(update={"prompt": prompt}))
            own, format = self.plan(worded, plan.data, plan.dataset), self.format(worded, plan.dataset)
            if kind == "predict":
                self.check_prompt(own)
            prompts.append(own.prompt)
            usual_name, usual_work = {
                "encoder": ("option scores", "encoders:predict"),
                "generate": ("replies", "letters:ask"),
                "both orders": (letters.BOTH_ORDERS, "letters:ask"),
            }.get(format, ("likelihoods", "likelihoods:predict"))
            generates = usual_work == "letters:ask"
            steps.append(
                own.on_model(name or usual_name, f"{__package__}.{work or usual_work}", kind, generates=generates)
            )
        if len({(step.name, "options" in used_fields(own)) for step, own in zip(steps, prompts, strict=True)}) > 1:
            raise InputError("choice.other_prompts: either all prompts show {options} or none does")
        if len(steps) == 1:
            return steps[0]
        inputs = {"data": plan.data} | {f"prompt {number}": step for number, step in enumerate(steps)}
        settings, join = TaskSettings(task=self.name), f"{__package__}.picks:join_prompts"
        return Step(kind, f"{steps[0].name} of all prompts", join, settings, inputs, runs_on="driver")

    def requests(self, step: Step, prompts: Prompts, record: Question) -> list[Prompt]:
        if step.work.endswith("letters:ask"):
            return letters.prompts_of(step, prompts, record)
        return [prompt for prompt, _ in likelihoods.pairs_of(step, prompts, record)]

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
