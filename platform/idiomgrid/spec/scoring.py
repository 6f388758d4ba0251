"""Settings of the metrics."""

from typing import Any, Literal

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


class Match(Settings):
    model: Checkpoint | None = None
    """The sentence encoder. Default: an English one where the meanings are English, or else a multilingual one."""


class Recognition(Settings):
    decoys: int = Field(default=4, gt=0)


class Scoring(Settings):
    metrics: tuple[str, ...] | None = Field(default=None, min_length=1)
    """Default: every metric that the task has and the data supports."""
    headline: str | None = None
    """The metric that orders the leaderboard. Default: the task's own."""
    baselines: Literal["default", "all", "none"] = "default"
    """By default, judges read only the baselines that ignore the input, which make the floor."""
    bertscore: BertScore = BertScore()
    clip: Clip = Clip()
    match: Match = Match()
    recognition: Recognition = Recognition()
    options: dict[str, dict[str, Any]] = Field(default_factory=dict)
    """The settings of a plug-in's metric, under its name."""
