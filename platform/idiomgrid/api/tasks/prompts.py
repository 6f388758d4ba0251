"""A prompt is a template over a record's fields and the user's other columns. It can never hold the answer."""

from collections.abc import Callable, Collection, Sequence
from functools import cache
from itertools import islice
from pathlib import Path
from string import Formatter
from typing import Any

import langcodes

from idiomgrid.api.model import Prompt
from idiomgrid.api.tasks.base import task_named
from idiomgrid.api.tasks.settings import Prompting
from idiomgrid.api.tasks.templates import fill
from idiomgrid.data.records import Record
from idiomgrid.errors import InputError, suggest
from idiomgrid.spec.base import digest


@cache
def _language_name(code: str) -> str:
    return langcodes.get(code).display_name()


def prompt_fields(record: Any) -> dict[str, str | None]:
    """`{language}` is the language's English name."""
    own = {name: value for name, value in record if name not in Record.model_fields}
    words = {name: value for name, value in own.items() if value is None or isinstance(value, str)}
    return record.columns | words | {"text": record.text, "language": _language_name(record.language)}


def used_fields(template: str | None) -> list[str]:
    try:
        parts = list(Formatter().parse(template or ""))
    except ValueError as error:
        raise InputError(f"prompt: {error}; write a literal brace twice") from None
    return list(dict.fromkeys(field for _, field, _, _ in parts if field is not None))


def check_prompt(
    template: str,
    records: Sequence[Any],
    answer_fields: Collection[str],
    fields_of: Callable[[Any], dict[str, str | None]] = prompt_fields,
) -> list[str]:
    """Refuses a template that cannot work, and gives warnings."""
    used, warnings = used_fields(template), []
    rows = list(map(fields_of, records))
    known = {name for fields in rows for name, value in fields.items() if value} - set(answer_fields)
    # Items that are pictures alone have no words, and the default prompt may still name their place.
    has_words = any(fields["text"] for fields in rows)
    wordless = set() if has_words else {"text", "context", "idiom"} & rows[0].keys()
    for name in used:
        if name in wordless:
            continue
        if name in answer_fields:
            raise InputError(f"prompt: {{{name}}} is the answer, which a prompt cannot hold")
        if name not in known:
            raise InputError(f"prompt: no record has the field {{{name}}}; {suggest(name, known)}")
        pairs = list(zip(records, rows, strict=True))
        empty = [record.id for record, fields in pairs if not fields.get(name)]
        if empty:
            warnings.append(f"prompt: {{{name}}} is empty in {len(empty)} records, such as {empty[0]}")
        elif name == "literal" or all(fields[name] == record.description for record, fields in pairs):
            warnings.append(f"prompt: {{{name}}} shows the model gold text that its answers are compared with")
    if has_words and not any(all(fields.get(name) == fields["text"] for fields in rows) for name in used):
        raise InputError("prompt: it needs {text}, where the idiom or claim goes")
    return warnings


def seeded_order(records: Sequence[Any], seed: int) -> list[Any]:
    """The same whatever the records' order, and whichever others are there."""
    return sorted(records, key=lambda record: digest([seed, record.id]))


class Prompts:
    """Each record's prompt. All get the same shots, but that one linked to the record gives way to the next."""

    def __init__(self, settings: Prompting, train: Sequence[Any], picture_file: Callable[[str], Path] = Path) -> None:
        self._settings, self._picture_file = settings, picture_file
        self._task: Any = task_named(settings.task)
        self._used = dict.fromkeys(used_fields(settings.prompt))
        self._candidates = seeded_order(train, settings.shots.seed) if settings.shots else []

    def text(self, record: Any) -> str:
        template = self._settings.prompt
        text = fill(template, self._used | self._task.prompt_fields(record, self._settings.protocol))
        if not self._task.continues_prompt:
            return text
        # The template's own white space stays as it was typed, but not the gap that an empty field leaves.
        return template.removesuffix(template.lstrip()) + text.strip() + template.removeprefix(template.rstrip())

    def target(self, record: Any) -> str:
        return self._task.target(record, self._settings.protocol)

    def shots(self, *records: Any) -> list[Any]:
        """Shots that are linked to none of these records."""
        if not self._settings.shots:
            return []
        count, links = self._settings.shots.count, {link for record in records for link in record.links}
        shots = list(islice((shot for shot in self._candidates if links.isdisjoint(shot.links)), count))
        if len(shots) < count:
            raise InputError(
                f"shots is {count}, but the train split has only {len(shots)} rows that are independent of record "
                f"{records[0].id}; lower shots, or add training rows"
            )
        return shots

    def of(self, record: Any) -> Prompt:
        settings = self._settings
        shots = tuple((self.text(shot), self.target(shot)) for shot in self.shots(record))
        parts = self._task.prompt_parts(record, self.text(record), self._picture_file, settings.protocol)
        return Prompt(tuple(parts), settings.system_prompt, shots, record.text)
