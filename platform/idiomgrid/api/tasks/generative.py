"""A task in which a language model is prompted with a record, and trained to write its description."""

import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, cast

from idiomgrid.api.backend import backend_for, backend_of
from idiomgrid.api.inquiry import Inquiry, WriteAnswer
from idiomgrid.api.method import METHODS, GenerativeMethod
from idiomgrid.api.model import Part
from idiomgrid.api.requests import Abilities
from idiomgrid.api.tasks.base import Task
from idiomgrid.api.tasks.prompts import check_prompt, prompt_fields, used_fields
from idiomgrid.api.tasks.rows import cell_partitions, is_trained
from idiomgrid.api.work import Fitting
from idiomgrid.data.reading import read_records
from idiomgrid.data.records import Dataset
from idiomgrid.spec.benchmark import OUTSIDE, Cell
from idiomgrid.spec.data import Data

FEW_STEPS = 10
Protocol = dict[str, Any] | None


class GenerativeTask(Task):
    """A task knows its records, how to prompt with one, and how to read the response. It knows no steps or batches.

    Its records have `text`, the figurative words; `description`, what a model should write; and may have `image`.
    A subclass sets `record_type` and `metrics`, and writes `default_prompt`.
    """

    method_type = GenerativeMethod
    answer_fields: ClassVar[tuple[str, ...]] = ()
    """The record's fields that a prompt may not show."""
    continues_prompt: ClassVar[bool] = False
    """Without a chat template, the answer follows the prompt as `target` gives it, not on a line of its own."""
    takes_encoders: ClassVar[bool] = False
    """Its inquiry asks `PairScore` of a model that is an encoder. Otherwise such a model is refused."""
    _checked: tuple[Dataset[Any], object, list[str]] | None = None

    @abstractmethod
    def default_prompt(self, dataset: Dataset[Any]) -> str:
        """A template over the records' fields, for a benchmark that gives no `prompt`."""

    def read(self, path: Path, settings: Data, *, decode_pictures: bool) -> Dataset[Any]:
        """Returns checked and split records. By default each column of a table goes to the field of its name."""
        return read_records(path, settings, self.record_type, decode_pictures=decode_pictures)

    def inquiry(self, cell: Cell, dataset: Dataset[Any]) -> Inquiry:
        """How the cell's model is asked for its predictions. By default it writes a text after each prompt."""
        return WriteAnswer()

    def prompt(self, cell: Cell, dataset: Dataset[Any]) -> str:
        """The template that the cell uses."""
        return cell.settings.prompt or self.default_prompt(dataset)

    @staticmethod
    def shows(template: str | None, field: str) -> bool:
        """Whether a prompt's template has a place for this field."""
        return field in used_fields(template)

    def wordings(self, cell: Cell) -> Sequence[Cell]:
        """The cell, and then a copy of it with each further `prompt`, for an inquiry that runs in every wording."""
        return [cell]

    def protocol(self, cell: Cell, dataset: Dataset[Any]) -> Protocol:
        """Its own settings of how it prompts, as JSON. They are hashed, and handed to the next three methods."""
        return None

    def prompt_fields(self, record: Any, protocol: Protocol) -> dict[str, str | None]:
        """What a template may name."""
        return prompt_fields(record)

    def prompt_parts(
        self, record: Any, text: str, picture_file: Callable[[str], Path], protocol: Protocol
    ) -> list[Part]:
        """The filled template with the record's pictures."""
        return [*map(picture_file, record.picture_names), text]

    def target(self, record: Any, protocol: Protocol) -> str:
        """What follows the prompt in a training example or a shot."""
        return f" {record.description}" if self.continues_prompt else record.description

    def method_of(self, cell: Cell) -> GenerativeMethod:
        """The cell's method, which tells whether it `trains`, and whether it `overrides("answer")`."""
        return cast(GenerativeMethod, METHODS[cell.method])

    def abilities(self, cell: Cell) -> Abilities:
        """What the cell's model can do, such as whether it gives `likelihoods`, and whether it `is_encoder`."""
        return backend_for(cell.model, takes_encoders=self.takes_encoders).abilities(cell.model)

    def has_chat_template(self, cell: Cell) -> bool:
        """Whether the cell's prompts go through a chat template."""
        return cell.settings.chat and backend_of(cell.model).has_chat_template(cell.model)

    def cross_encoder(self, cell: Cell) -> Any:
        """`CrossEncoderSettings`, to run the cell's model as that cross-encoder whatever its files say, or None."""
        return None

    def ranked_options(self, record: Any) -> Sequence[str]:
        """With `takes_encoders`: the options that an encoder is trained to tell apart, the right one first."""
        raise NotImplementedError(f"{type(self).__name__} has no method `ranked_options`")

    def trainings(self, cell: Cell, dataset: Dataset[Any], fold: int | None) -> Sequence[Fitting]:
        """The trainings of a fold's model, for a task that describes them itself. Several are an ensemble.

        Without any, a method that trains is fine-tuned by the model's back end.
        """
        return []

    def needs_pictures(self, dataset: Dataset[Any]) -> bool:
        """Whether the items cannot be answered without their pictures."""
        return False

    def check(self, cell: Cell, dataset: Dataset[Any], abilities: Abilities) -> None:
        """Raises InputError for a cell that this task cannot run, on a model with these abilities."""

    def check_prompt(self, cell: Cell, dataset: Dataset[Any]) -> list[str]:
        """Raises InputError for a prompt that cannot work, and gives the warnings about one that can."""
        prompt, protocol = self.prompt(cell, dataset), self.protocol(cell, dataset)
        # The check reads every record, and a grid's cells mostly share their data and prompt.
        if self._checked is None or self._checked[0] is not dataset or self._checked[1] != (prompt, protocol):
            fields_of = partial(self.prompt_fields, protocol=protocol)
            warnings = check_prompt(prompt, dataset.records, self.answer_fields, fields_of)
            self._checked = dataset, (prompt, protocol), warnings
        return list(self._checked[2])

    def warnings(self, cell: Cell, dataset: Dataset[Any]) -> Sequence[str]:
        """What a user should know before trusting this cell's scores."""
        if cell.variant == OUTSIDE:
            return []
        settings, training = cell.settings, cell.settings.training
        found = self.check_prompt(cell, dataset)
        if settings.shots and dataset.pictures:
            found.append("shots are shown without their pictures")
        rows = training.examples or len(cell_partitions(cell, dataset)[0].train)
        updates = training.epochs * math.ceil(rows / training.batch_size)
        if is_trained(cell) and updates < FEW_STEPS:
            steps = "one step" if updates == 1 else f"{updates} steps"
            found.append(f"a cell trains for only {steps}; lower training.batch_size or raise training.epochs")
        return found
