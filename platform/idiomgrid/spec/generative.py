"""Settings of the generative variants."""

from typing import Annotated

from pydantic import Field

from idiomgrid.spec.base import UNHASHED, Checkpoint, Settings


class Pictures(Settings):
    """How much of a picture a vision-language model gets to see."""

    tiling: bool = False
    max_pixels: int | None = Field(default=None, gt=0)


class SignalEncoders(Settings):
    """The frozen encoders that feed HybridMoE and its control."""

    image: Checkpoint = Checkpoint(id="google/vit-base-patch16-224")
    text: Checkpoint = Checkpoint(id="google-bert/bert-base-multilingual-cased")


class HybridMoe(Settings):
    experts: int = Field(default=4, gt=0)
    modules: int = Field(default=3, gt=0)
    expert_width: int = Field(default=1024, gt=0)
    mean_pull: float = Field(default=0.5, ge=0, le=1)
    top_k: int | None = Field(default=None, gt=0)
    hypernetwork: bool = False


class Generation(Settings):
    max_new_tokens: int = Field(default=128, gt=0)
    batch_size: Annotated[int, UNHASHED] = Field(default=16, gt=0)
