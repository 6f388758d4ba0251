"""Choose among options: by their likelihood after a prompt, by letter, or by an encoder's scores."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from idiomgrid import (
    Abilities,
    Cell,
    CrossEncoderSettings,
    Data,
    Dataset,
    GenerativeTask,
    InputError,
    UnsuitedError,
    task,
)
from idiomgrid.builtin.choice import letters
from idiomgrid.builtin.choice.answers import LETTERS
from idiomgrid.builtin.choice.inquiries import ByEncoder, ByLikelihood, ByReply, ChoiceInquiry, InBothOrders
from idiomgrid.builtin.choice.letters import CUE, INSTRUCTION
from idiomgrid.builtin.choice.metrics import NAMES
from idiomgrid.builtin.choice.orders import as_shown
from idiomgrid.builtin.choice.protocol import ChoiceProtocol, StoredProtocol
from idiomgrid.builtin.choice.questions import Question, read_questions
from idiomgrid.builtin.choice.settings import ChoiceSettings
from idiomgrid.text import main_script

Format = Literal["continuation", "letters", "generate", "both orders", "encoder", "method"]
_INQUIRIES: dict[Format, type[ChoiceInquiry]] = {
    "continuation": ByLikelihood,
    "letters": ByLikelihood,
    "method": ByLikelihood,
    "generate": ByReply,
    "both orders": InBothOrders,
    "encoder": ByEncoder,
}
ENCODER_TOKENS = 512
"""The most that a cross-encoder reads of a question and an option."""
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
    return any(question.movable_options < len(question.options) for question in dataset.records)


@task("choice")
class Choice(GenerativeTask):
    record_type = Question
    purpose = "to pick the right option"
    metrics = NAMES
    answer_fields = ("answer", "option_kinds")
    continues_prompt = prefers_likelihoods = takes_encoders = True
    where_to_get_data = "Name a table with the columns context, option1, option2 and answer (see docs/choice.md)."

    def read(self, path: Path, settings: Data, *, decode_pictures: bool) -> Dataset[Question]:
        return read_questions(path, settings, decode_pictures=decode_pictures)

    def default_prompt(self, dataset: Dataset[Question]) -> str:
        return "{context}"

    def needs_pictures(self, dataset: Dataset[Question]) -> bool:
        return bool(dataset.pictures)

    def format(self, cell: Cell, dataset: Dataset[Question]) -> Format:
        """How this cell's model picks."""
        abilities = self.abilities(cell)
        if abilities.is_encoder:
            return "encoder"
        if self.method_of(cell).overrides("answer"):
            return "method"
        own, pictured = cell.settings.section(ChoiceSettings), any(one.option_images for one in dataset.records)
        if pictured and own.format == "continuation":
            raise InputError("choice.format: pictures cannot continue a prompt; choose letters or generate")
        if abilities.likelihoods:
            return own.format or ("letters" if pictured else "continuation")
        return "generate" if own.format or pictured or self.shows(cell.settings.prompt, "options") else "both orders"

    def prompt(self, cell: Cell, dataset: Dataset[Question]) -> str:
        prompt, format = super().prompt(cell, dataset), self.format(cell, dataset)
        if self.shows(prompt, "options"):
            return self.default_prompt(dataset) if format == "encoder" else prompt
        if format in ("letters", "generate"):
            return f"{prompt.rstrip()}\n{{options}}\n{INSTRUCTION}" + (
                "" if self.has_chat_template(cell) else f"\n{CUE}"
            )
        return prompt

    def protocol(self, cell: Cell, dataset: Dataset[Question]) -> StoredProtocol:
        prompt, format = self.prompt(cell, dataset), self.format(cell, dataset)
        if format == "encoder":
            return None
        if format == "both orders":
            return ChoiceProtocol(keeps_references=_has_references(dataset)).stored()
        lettered = format in ("letters", "generate")
        rotates = format != "method" and self.shows(prompt, "options")
        given_separator, ending = cell.settings.section(ChoiceSettings).separator, prompt.rpartition("}")[2]
        separator = unspaced_after = None
        if self.has_chat_template(cell):
            if given_separator:
                raise InputError(f"choice.separator: {cell.model.name}'s chat template leaves no room; set chat: false")
            separator = f" {CUE} " if format == "letters" else None
        elif given_separator is not None or prompt[-1].isspace():
            separator = None if given_separator == " " else given_separator or ""
        elif not lettered and any(_is_unspaced(question, ending) for question in dataset.records):
            unspaced_after = ending
        return ChoiceProtocol(
            as_typed=prompt != prompt.strip(),
            lettered=lettered,
            rotates=rotates,
            keeps_references=rotates and _has_references(dataset),
            separator=separator,
            unspaced_after=unspaced_after,
        ).stored()

    def inquiry(self, cell: Cell, dataset: Dataset[Question]) -> ChoiceInquiry:
        return _INQUIRIES[self.format(cell, dataset)]()

    def wordings(self, cell: Cell) -> list[Cell]:
        prompts = dict.fromkeys([cell.settings.prompt, *cell.settings.section(ChoiceSettings).other_prompts])
        return [replace(cell, settings=cell.settings.model_copy(update={"prompt": prompt})) for prompt in prompts]

    def prompt_fields(self, record: Question, protocol: StoredProtocol) -> dict[str, str | None]:
        shown = as_shown(record, ChoiceProtocol.of(protocol))
        options = [_PICTURE] * len(shown.options) if shown.option_images else shown.options
        return super().prompt_fields(record, protocol) | {"options": letters.lettered(options)}

    def prompt_parts(
        self, record: Question, text: str, picture_file: Callable[[str], Path], protocol: StoredProtocol
    ) -> list[str | Path]:
        """The question's pictures come first, so that all rotations share them. An option's follows its letter."""
        options = list(map(picture_file, as_shown(record, ChoiceProtocol.of(protocol)).option_images or ()))
        first, *after = text.split(_PICTURE) if options else [text]
        shown = [part for pair in zip(options, after, strict=True) for part in pair] if after else options
        return [*map(picture_file, record.images), first, *(part for part in shown if part != "")]

    def target(self, record: Question, protocol: StoredProtocol) -> str:
        own = ChoiceProtocol.of(protocol)
        answer = LETTERS[as_shown(record, own).answer] if own.lettered else record.description
        if own.separator is not None:
            return own.separator + answer
        is_unspaced = own.unspaced_after is not None and _is_unspaced(record, own.unspaced_after)
        return answer if is_unspaced else f" {answer}"

    def cross_encoder(self, cell: Cell) -> CrossEncoderSettings | None:
        method = self.method_of(cell)
        if not (method.trains and self.abilities(cell).is_encoder):
            return None
        adapts = method.lora and cell.settings.section(ChoiceSettings).encoder_lora
        lora = cell.settings.lora if adapts else None
        return CrossEncoderSettings(backbone=cell.model.checkpoint, lora=lora, max_tokens=ENCODER_TOKENS)

    def ranked_options(self, record: Question) -> list[str]:
        return [record.description, *(option for option in record.options if option != record.description)]

    def check(self, cell: Cell, dataset: Dataset[Question], abilities: Abilities) -> None:
        if abilities.is_encoder and cell.settings.precision != "fp32" and not self.method_of(cell).trains:
            raise InputError(f"{cell.model.name} is an encoder, and has no use for precision")
        pictured = [question.id for question in dataset.records if question.option_images]
        if pictured:
            cause = f"the options of {pictured[0]} are pictures"
            if not (abilities.pictures and cell.model.sees_pictures):
                raise UnsuitedError(f"{cell.model.name} cannot see pictures, and {cause}")
            if cell.settings.shots:
                raise UnsuitedError(f"shots are shown without pictures, and {cause}; set shots to 0")
        ways_to_ask = {
            (self.format(worded, dataset), self.shows(self.prompt(worded, dataset), "options"))
            for worded in self.wordings(cell)
        }
        if len(ways_to_ask) > 1:
            raise InputError("choice.other_prompts: either all prompts show {options} or none does")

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
