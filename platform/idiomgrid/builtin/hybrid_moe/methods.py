"""HybridMoE, its ablation and its control."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from idiomgrid.api.method import Backbone, GenerativeMethod, method
from idiomgrid.builtin.hybrid_moe.settings import HybridMoe
from idiomgrid.spec.base import Checkpoint
from idiomgrid.spec.benchmark import Benchmark
from idiomgrid.spec.generative import Architecture

if TYPE_CHECKING:
    from torch import nn


class _MixedSignals(GenerativeMethod):
    signals = True
    experts = ips = True

    def architecture(self, backbone: Checkpoint, settings: Benchmark) -> Architecture:
        return super().architecture(backbone, settings).model_copy(update={"hybrid_moe": settings.section(HybridMoe)})

    def soft_tokens(self, backbone: Backbone, options: Any) -> "nn.Module":
        from idiomgrid.builtin.hybrid_moe.soft_tokens import SoftTokens
        from idiomgrid.models.hf.signals import signal_width

        settings, encoders = backbone.architecture.section(HybridMoe), backbone.architecture.signal_encoders
        assert encoders
        return SoftTokens(
            settings,
            experts=self.experts,
            ips=self.ips,
            width=signal_width(encoders.text),
            picture_width=signal_width(encoders.image),
            decoder_width=backbone.width,
            scale=backbone.embedding_scale,
        )

    def diagnose(self, items: Sequence[Any], model: Any) -> dict[str, Any]:
        from idiomgrid.builtin.hybrid_moe.routing import routing_by_language

        return {"routing": routing_by_language(items, model)} if self.experts else {}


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

    experts = ips = False
