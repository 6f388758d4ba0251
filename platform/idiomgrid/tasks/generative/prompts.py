"""A prompt is a `str.format` template over a record's words. It can never hold the answer."""

from collections.abc import Sequence
from string import Formatter

from idiomgrid.errors import InputError, suggest
from idiomgrid.tasks.generative.settings import Item


def prompt_fields(record: Item) -> dict[str, str]:
    premise = getattr(record, "premise", None)
    return {"text": record.text} | ({"premise": premise} if premise else {})


def render(template: str, record: Item) -> str:
    return template.format(**prompt_fields(record))


def check_prompt(template: str, records: Sequence[Item]) -> None:
    try:
        used = {field for _, field, _, _ in Formatter().parse(template) if field is not None}
    except ValueError as error:
        raise InputError(f"prompt: {error}; write a literal brace twice") from None
    for record in records:
        known = prompt_fields(record)
        if unknown := sorted(used - known.keys()):
            raise InputError(f"prompt: record {record.id} has no field {{{unknown[0]}}}; {suggest(unknown[0], known)}")
    if "text" not in used:
        raise InputError("prompt: it needs {text}, where the idiom or claim goes")
