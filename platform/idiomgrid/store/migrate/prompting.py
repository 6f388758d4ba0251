"""The ways of asking a model that were corrected. A setting marks the new way, so that the work is done again."""

from collections.abc import Mapping
from typing import Any

from idiomgrid.spec.base import recipe
from idiomgrid.spec.generative import PromptLayout

_MARKS = ("protocol.keeps_references", "layout.correction")


def was_fed_wrongly(
    model_type: str, *, ignores_template: bool, closes_reasoning: bool, tiling: bool, several_pictures: bool
) -> bool:
    """Whether an earlier release gave such a model wrong inputs.

    Args:
        model_type: As in the model's `config.json`.
        ignores_template: The model has a chat template, and is asked without it.
        closes_reasoning: Its template opens a block of reasoning, and closes it before an answer.
        tiling: The setting `pictures.tiling`.
        several_pictures: Some item has more than one picture.
    """
    return (
        closes_reasoning  # The block of reasoning was closed twice.
        or (model_type.startswith("gemma4") and ignores_template)  # It got no BOS.
        or (model_type == "smolvlm" and not tiling)  # Its pictures were tiled nonetheless.
        or (model_type == "llava_onevision" and several_pictures)  # Each was tiled as if it were alone.
        or model_type in ("falcon_h1", "gemma3n_text")  # They were given embeddings, and skipped a part of theirs.
    )


def without_corrections(settings: Mapping[str, Any]) -> dict[str, Any]:
    """A cell's dotted settings less the marks of corrections, so that it replaces the older cell in its row."""
    kept = {name: value for name, value in settings.items() if name not in _MARKS}
    layout = {name: value for name, value in kept.items() if name.startswith("layout.")}
    default_layout = {f"layout.{name}": value for name, value in recipe(PromptLayout()).items()}
    # The default layout is written out only to hold a correction.
    if "layout.correction" in settings and layout == default_layout:
        return {name: value for name, value in kept.items() if name not in layout}
    return kept
