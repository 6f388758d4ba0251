"""The literal trap: a choice between an idiom's meaning, its literal translation, and both of another idiom."""

from pathlib import Path
from typing import Any, ClassVar

from idiomgrid import Data, Dataset, task
from idiomgrid.builtin.choice.task import Choice
from idiomgrid.builtin.literal_trap.questions import TrapQuestion, read_traps


@task("literal-trap")
class LiteralTrap(Choice):
    record_type: ClassVar[Any] = TrapQuestion
    purpose = "to tell an idiom's meaning from its literal reading"
    metrics: ClassVar[Any] = ("trap/accuracy", "literal_share", "circular_accuracy", "trap/pair_accuracy")
    answer_fields: ClassVar[Any] = ("answer", "option_kinds")
    first_benchmark = "literal-trap"
    where_to_get_data = "Name a table with the columns idiom, language, meaning and literal (see docs/literal-trap.md)."

    def read(self, path: Path, settings: Data, *, decode_pictures: bool) -> Dataset[Any]:
        return read_traps(path, settings, decode_pictures=decode_pictures)

    def default_prompt(self, dataset: Dataset[Any]) -> str:
        return 'What does the {language} idiom "{context}" mean?'

    def needs_pictures(self, dataset: Dataset[Any]) -> bool:
        """A picture may help or mislead, but the words are the question."""
        return False
