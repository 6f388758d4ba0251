"""A method is the `base` of a variant. Importing this does not import torch."""

import inspect
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from idiomgrid.plugins import Registry
from idiomgrid.spec.base import Checkpoint, Settings
from idiomgrid.spec.benchmark import Benchmark
from idiomgrid.spec.generative import Architecture

if TYPE_CHECKING:
    from torch import Tensor, nn


class Method:
    """The first paragraph of a subclass's docstring explains it in reports."""

    name: str
    Options: ClassVar[type[Settings]] = Settings
    """Its own settings, which a benchmark gives as `options.NAME`."""

    @property
    def meaning(self) -> str:
        return " ".join(inspect.cleandoc(type(self).__doc__ or "").partition("\n\n")[0].split())


METHODS = Registry[Method]("method")
method = METHODS.instance_of
"""Registers the decorated subclass of Method."""


@dataclass(frozen=True)
class Backbone:
    """What a method is given to build on."""

    model: "nn.Module"
    """The frozen transformers model, with its LoRA if the method has one."""
    layers: "nn.ModuleList"
    """The decoder's layers."""
    width: int
    embedding_scale: float
    """The root mean square of the decoder's input embeddings."""
    architecture: Architecture


class GenerativeMethod(Method):
    """A way to train a language model. Every parameter that needs a gradient is trained, stored and exported."""

    trains = True
    lora = True
    signals = False
    """Gives each example `text_states` and, if it has a picture, `picture_states`, from the frozen signal encoders."""

    def adapt(self, backbone: Backbone, options: Any) -> None:
        """Changes the backbone in place."""

    def soft_tokens(self, backbone: Backbone, options: Any) -> "nn.Module | None":
        """A module with an attribute `count`, which turns a list of examples into [examples, count, width]."""
        return None

    def loss(self, logits: "Tensor", targets: "Tensor", options: Any) -> "Tensor":
        """Summed over the answers' tokens, which lie along the first axis."""
        from torch.nn.functional import cross_entropy

        return cross_entropy(logits, targets, reduction="sum")

    @property
    def has_soft_tokens(self) -> bool:
        return type(self).soft_tokens is not GenerativeMethod.soft_tokens

    def architecture(self, backbone: Checkpoint, settings: Benchmark) -> Architecture:
        return Architecture(
            backbone=backbone,
            pictures=settings.pictures,
            precision=settings.precision,
            variant=self.name,
            lora=settings.lora if self.trains and self.lora else None,
            signal_encoders=settings.signal_encoders if self.signals else None,
            options=settings.options_of(self.name, self.Options).model_dump(mode="json") or None,
            method_source=METHODS.origin(self.name),
        )
