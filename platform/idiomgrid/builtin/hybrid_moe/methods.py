"""HybridMoE, its ablation and its control."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from idiomgrid import AdaptedModel, Backbone, GenerativeMethod, method
from idiomgrid.builtin.hybrid_moe.settings import HybridMoe

if TYPE_CHECKING:
    from torch import nn


class _MixedSignals(GenerativeMethod):
    """Soft tokens from the signal encoders' states. Subclasses leave out the experts or IPS."""

    signals = True
    sections = (HybridMoe,)
    citation: ClassVar[str | None] = "das-etal-meaning-travels"
    experts = True
    ips = True

    def soft_tokens(self, backbone: Backbone, options: Any) -> "nn.Module":
        from idiomgrid.builtin.hybrid_moe.soft_tokens import SoftTokens

        assert backbone.text_width and backbone.picture_width
        return SoftTokens(
            backbone.section(HybridMoe),
            experts=self.experts,
            ips=self.ips,
            width=backbone.text_width,
            picture_width=backbone.picture_width,
            decoder_width=backbone.width,
            scale=backbone.embedding_scale,
        )

    def diagnose(self, items: Sequence[Any], model: AdaptedModel) -> dict[str, Any]:
        from idiomgrid.builtin.hybrid_moe.routing import diagnosis, gates_by_language

        return diagnosis(gates_by_language(items, model)) if self.experts else {}


@method("hybrid_moe")
class WithExpertsAndIps(_MixedSignals):
    """LoRA plus four soft tokens from a mixture of experts over the idiom and its picture, with the Idiomatic
    Property Signal (IPS): what the idiom and the picture each draw from the other, gated."""


@method("hybrid_moe_no_ips")
class WithExperts(_MixedSignals):
    """HybridMoE's experts and soft tokens without its Idiomatic Property Signal (IPS)."""

    ips = False


@method("mlp_control")
class MlpControl(_MixedSignals):
    """A control for HybridMoE: one plain MLP with as many parameters as its experts and IPS."""

    citation = None
    experts = False
    ips = False
