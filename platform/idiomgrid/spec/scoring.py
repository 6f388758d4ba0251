"""Settings of the metrics."""

from typing import Literal

from pydantic import Field

from idiomgrid.spec.base import Checkpoint, Settings


class BertScore(Settings):
    model: Checkpoint = Checkpoint(id="FacebookAI/roberta-large")
    layer: int | None = Field(default=None, gt=0)
    """Default: the layer that BERTScore's authors tuned for this model, or else the last."""


class Clip(Settings):
    """The encoder of IV's visual term."""

    model: Checkpoint = Checkpoint(id="timm/ViT-B-16-SigLIP-i18n-256")
    library: Literal["open_clip", "transformers"] = "open_clip"
    english_only: bool = False
    """The encoder cannot read other scripts, so it gets the literal translation in place of the idiom."""


class Scoring(Settings):
    metrics: tuple[str, ...] | None = Field(default=None, min_length=1)
    """Default: every metric that the task has and the data supports."""
    bertscore: BertScore = BertScore()
    clip: Clip = Clip()
