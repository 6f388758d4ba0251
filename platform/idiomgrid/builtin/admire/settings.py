"""Settings of the AdMIRe rankers."""

from typing import Literal

from pydantic import Field

from idiomgrid import Checkpoint, Settings, section

Part = Literal["train", "dev", "test", "extended", "admire2"]
"""The released files: AdMIRe 1's three splits and its extended sets, and AdMIRe 2's where they have answers."""
Negative = Literal["random", "hardest", "random_then_hardest"]


class IdiomRankerSettings(Settings):
    lora: bool | None = None
    """Train adapters and the head, not every weight. Default: only in `idiomranker_x`."""
    negative: Negative | None = None
    """The wrong picture to learn against. `random_then_hardest` takes the hardest in the last quarter of the steps.
    Default: that in `idiomranker_x`, else `random`."""
    margin: float = Field(default=0.5, gt=0)
    """By how much the best picture must outscore the negative."""
    max_tokens: int = Field(default=160, gt=0)
    """For sentence and caption together. Only the caption is cut, and a long sentence gets more room."""
    folds: int = Field(default=5, ge=2)
    """The training rows are cut into this many folds by compound; each model validates on one."""
    trained_folds: int | None = Field(default=None, gt=0)
    """Train only this many of the folds' models. Default: all."""


class SenseFirstSettings(Settings):
    usage_encoder: Checkpoint = Checkpoint(id="FacebookAI/roberta-large")
    """A masked language model, whose states for the phrase in its sentence tell the sense."""
    picture_encoder: Checkpoint = Checkpoint(id="google/siglip-base-patch16-224")
    """A CLIP or SigLIP model in transformers' format, for `sense_first_vision`."""


class GlossFirstSettings(Settings):
    language_model: Checkpoint = Checkpoint(id="HuggingFaceTB/SmolLM2-360M-Instruct")
    """A causal language model that writes each idiom's figurative meaning. The encoders are `sense_first`'s."""


class LlmSettings(Settings):
    pictures: bool = False
    """Show the pictures, and not their captions."""
    max_tokens: int = Field(default=1024, gt=0)
    """For each reply."""


@section("admire")
class Admire(Settings):
    train_on: tuple[Part, ...] | None = None
    """Default: train and dev; `idiomranker_x` adds extended. Evaluated rows are never trained on."""
    train_languages: tuple[str, ...] | None = None
    """Default: English; `idiomranker_x` adds Portuguese."""
    test_on: Literal["test", "extended", "admire2"] = "test"
    """The rows to evaluate on, without `data.cross_validation`. `admire2` is averaged over languages."""
    fold_extended: bool = False
    """Under `data.cross_validation`, test the extended rows too, if the data has any."""
    idiomranker: IdiomRankerSettings = IdiomRankerSettings()
    sense_first: SenseFirstSettings = SenseFirstSettings()
    gloss_first: GlossFirstSettings = GlossFirstSettings()
    llm: LlmSettings = LlmSettings()
