"""A method is the `base` of a variant. Importing this does not import torch."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from idiomgrid.api.model import Model
from idiomgrid.plugins import Registry
from idiomgrid.spec.base import Checkpoint, Settings
from idiomgrid.spec.benchmark import Benchmark
from idiomgrid.spec.file import dump_keeping_files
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


M = TypeVar("M", bound=type[Method])
METHODS = Registry[Method]("method")


def method(name: str) -> Callable[[M], M]:
    """Registers the decorated subclass of Method. A benchmark then lists it under this name in `variants`."""
    return METHODS.instance_of(name)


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
    """A way to train or to ask a language model.

    Every parameter that needs a gradient is trained, stored and exported.
    """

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

    def answer(self, items: Sequence[Any], model: Model, options: Any) -> Sequence[Any]:
        """Takes over answering: a text for each item or, where the task has options, a number for each of them.

        An item has its record's fields but for the gold, and the benchmark's `prompt` for it.
        """
        raise NotImplementedError

    def diagnose(self, items: Sequence[Any], model: Model) -> dict[str, Any]:
        """Figures about the model on the evaluated items, which are stored with its answers."""
        return {}

    def overrides(self, name: str) -> bool:
        return getattr(type(self), name) is not getattr(GenerativeMethod, name)

    @property
    def needs_weights(self) -> bool:
        """Only a model in the worker's own process can be built on."""
        return self.overrides("adapt") or self.overrides("soft_tokens")

    def architecture(self, backbone: Checkpoint, settings: Benchmark) -> Architecture:
        return Architecture(
            backbone=backbone,
            pictures=settings.pictures,
            precision=settings.precision,
            quantization=settings.quantization,
            variant=self.name,
            lora=settings.lora if self.trains and self.lora else None,
            signal_encoders=settings.signal_encoders if self.signals else None,
            options=dump_keeping_files(settings.options_of(self.name, self.Options)) or None,
            method_source=METHODS.origin(self.name),
        )
