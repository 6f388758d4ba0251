"""The page's account of how a row was made."""

from collections.abc import Mapping
from typing import Any

from idiomgrid.report.differences import is_internal, named_settings
from idiomgrid.report.rows import Row
from idiomgrid.spec.dotted import flatten

_SHOWN_ELSEWHERE = ("data", "data.train")


def how_made(row: Row) -> dict[str, Any]:
    """The row's provenance, with its settings sorted into prompts, training and the rest."""
    settings = {
        name: value
        for name, value in named_settings(row.record).items()
        if not (name in _SHOWN_ELSEWHERE or name.endswith("revision"))
    }
    prompts = {
        name: value
        for name, value in settings.items()
        if ("prompt" in name or "instruction" in name) and isinstance(value, str | list)
    }
    rest = {name: value for name, value in settings.items() if name not in prompts and not is_internal(name)}
    of_training = _training_names(row)
    texts = {name.replace("_", " ").capitalize(): _as_list(value) for name, value in prompts.items()}
    if row.summary.example:
        texts["All requests for the first item, with a scored answer in «»"] = row.summary.example
    return row.provenance | {
        "row": row,
        "prompts": texts,
        "asking": _asking(settings),
        "training": {name: value for name, value in rest.items() if name in of_training},
        "others": {name: value for name, value in rest.items() if name not in of_training},
    }


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _training_names(row: Row) -> set[str]:
    result = row.results[0]
    recipes = [result.recipes[key].get("settings", {}) for key in result.model_steps("train")]
    return {name.removeprefix("architecture.") for settings in recipes for name, _ in flatten(settings)}


def _asking(settings: Mapping[str, Any]) -> str:
    """What happens to the prompt on its way to the model, in words."""
    sentences = []
    if settings.get("chat"):
        sentences.append("The prompt stands in the model's chat template, if it has one.")
    if settings.get("shots"):
        sentences.append(f"{settings['shots']} answered examples stand before it.")
    if settings.get("protocol.rotates"):
        sentences.append("Each item is asked once in every rotation of its lettered options, and gets the mean score.")
    if str(settings.get("protocol.separator", "")).strip():
        sentences.append(f"The model's turn opens with “{settings['protocol.separator'].strip()}”, before the answer.")
    return " ".join(sentences)
