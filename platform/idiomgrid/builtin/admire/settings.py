"""Settings of the AdMIRe rankers."""

from typing import Annotated, Literal

from pydantic import Field

from idiomgrid.spec.base import UNHASHED, Checkpoint, Settings
from idiomgrid.spec.endpoint import Chat, Url, VariableName
from idiomgrid.spec.sections import section

Part = Literal["train", "dev", "test", "extended", "admire2"]
"""The released files: AdMIRe 1's three splits and its extended sets, and AdMIRe 2's where they have answers."""
Negative = Literal["random", "hardest"]


class IdiomRanker(Settings):
    lora: bool | None = None
    """Train adapters and the head, not every weight. Default: only in `idiomranker_x`."""
    negative: Negative | None = None
    """Default: `hardest` in `idiomranker_x`, else `random`."""
    margin: float = Field(default=0.5, gt=0)
    max_tokens: int = Field(default=160, gt=0)
    folds: int = Field(default=5, ge=2)
    """The training rows are cut into this many folds by compound; each model validates on one."""
    trained_folds: int | None = Field(default=None, gt=0)
    """Train only this many of the folds' models. Default: all."""


class SenseFirst(Settings):
    usage_encoder: Checkpoint = Checkpoint(id="FacebookAI/roberta-large")
    """A masked language model, whose states for the phrase in its sentence tell the sense."""
    picture_encoder: Checkpoint = Checkpoint(id="google/siglip-base-patch16-224")
    """A CLIP or SigLIP model in transformers' format, for `sense_first_vision`."""


class GlossFirst(Settings):
    language_model: Checkpoint = Checkpoint(id="HuggingFaceTB/SmolLM2-360M-Instruct")
    """A causal language model that writes each idiom's figurative meaning. The encoders are `sense_first`'s."""


class Llm(Chat):
    """An OpenAI-compatible endpoint. The cell's model is the name that it is asked for."""

    base_url: Url | None = None
    """Up to and including `/v1`."""
    api_key_env: Annotated[VariableName | None, UNHASHED] = None
    pictures: bool = False
    """Show the pictures, and not their captions."""


@section("admire")
class Admire(Settings):
    train_on: tuple[Part, ...] | None = None
    """Default: train and dev; `idiomranker_x` adds extended. Evaluated rows are never trained on."""
    train_languages: tuple[str, ...] | None = None
    """Default: English; `idiomranker_x` adds Portuguese."""
    test_on: Literal["test", "extended", "admire2"] = "test"
    cross_validation: int | None = Field(default=None, ge=2)
    """Evaluate on train, dev and test together, in this many folds by compound. The seed shuffles them.

    `data.cross_validation` means the same."""
    idiomranker: IdiomRanker = IdiomRanker()
    sense_first: SenseFirst = SenseFirst()
    gloss_first: GlossFirst = GlossFirst()
    llm: Llm = Llm()
