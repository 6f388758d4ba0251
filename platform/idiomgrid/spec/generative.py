"""Settings of the generative variants."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from idiomgrid.spec.base import UNHASHED, Checkpoint, Settings
from idiomgrid.spec.training import Lora, Precision

Variant = Literal["zero_shot", "finetune", "hybrid_moe", "hybrid_moe_no_ips", "mlp_control"]
WITH_SOFT_TOKENS = ("hybrid_moe", "hybrid_moe_no_ips", "mlp_control")


class Pictures(Settings):
    """How much of a picture a vision-language model gets to see."""

    tiling: bool = False
    """Also show enlarged parts of the picture, in the families that can: SmolVLM and Gemma 3."""
    max_pixels: int | None = Field(default=None, gt=0)
    """Larger pictures are first shrunk to this area. In Qwen2.5-VL the area decides the number of tokens."""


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

    @model_validator(mode="after")
    def _enough_experts(self) -> Self:
        if self.top_k and self.top_k > self.experts:
            raise ValueError(f"top_k is {self.top_k}, but there are only {self.experts} experts")
        return self


class Generation(Settings):
    max_new_tokens: int = Field(default=128, gt=0)
    batch_size: Annotated[int, UNHASHED] = Field(default=16, gt=0)


class Architecture(Settings):
    """All that is needed to build a cell's model. The parts that its variant does not use are None."""

    backbone: Checkpoint
    pictures: Pictures
    precision: Precision
    variant: Variant
    lora: Lora | None = None
    hybrid_moe: HybridMoe | None = None
    signal_encoders: SignalEncoders | None = None

    @classmethod
    def of(
        cls,
        backbone: Checkpoint,
        pictures: Pictures,
        precision: Precision,
        variant: str,
        lora: Lora,
        hybrid_moe: HybridMoe,
        signal_encoders: SignalEncoders,
    ) -> Self:
        used: dict[str, object] = {"backbone": backbone, "pictures": pictures, "precision": precision}
        if variant != "zero_shot":
            used["lora"] = lora
        if variant in WITH_SOFT_TOKENS:
            used |= {"hybrid_moe": hybrid_moe, "signal_encoders": signal_encoders}
        return cls.model_validate({**used, "variant": variant})
