"""A method is the `base` of a variant. Importing this does not import torch."""

import inspect
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from idiomgrid.api.model import Model, Prompt
from idiomgrid.plugins import Registry
from idiomgrid.spec.base import Checkpoint, Settings
from idiomgrid.spec.benchmark import Benchmark
from idiomgrid.spec.file import dump_keeping_files
from idiomgrid.spec.generative import Architecture
from idiomgrid.spec.sections import SECTIONS

if TYPE_CHECKING:
    from torch import Tensor, nn


class Method:
    """The first paragraph of a subclass's docstring explains it in reports."""

    name: str
    Options: ClassVar[type[Settings]] = Settings
    """Its own settings, which a benchmark gives as `options.NAME`."""
    citation: ClassVar[str | None] = None
    """What `report --paper` cites for it: a BibTeX entry, a key of the shipped `references.bib`, or plain text."""

    @property
    def source(self) -> str | None:
        """A digest of its code if it is a user's, for the settings of any work that this code decides."""
        return METHODS.origin(self.name)

    @property
    def meaning(self) -> str:
        """The first paragraph of the class's docstring, on one line."""
        return " ".join(inspect.cleandoc(type(self).__doc__ or "").partition("\n\n")[0].split())


M = TypeVar("M", bound=type[Method])
S = TypeVar("S", bound=Settings)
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
    """Of the decoder's input embeddings."""
    embedding_scale: float
    """The root mean square of the decoder's input embeddings."""
    architecture: Architecture
    """All the settings that decide the network."""
    text_width: int | None = None
    """Of the examples' `text_states`, for a method with `signals`."""
    picture_width: int | None = None
    """Of the examples' `picture_states`, for a method with `signals`."""

    def section(self, settings_type: type[S]) -> S:
        """The benchmark's settings of a section that the method lists in its `sections`."""
        return self.architecture.section(settings_type)


class AdaptedModel(Model):
    """The model that `diagnose` is handed where the method has `adapt` or `soft_tokens`, with its trained parts."""

    @property
    @abstractmethod
    def soft_tokens(self) -> Any:
        """The module that the method's `soft_tokens` made, as trained, or None."""

    @abstractmethod
    def signals(self, prompt: Prompt) -> dict[str, "Tensor"]:
        """The `text_states` and `picture_states` that the soft tokens read for this prompt."""


class GenerativeMethod(Method):
    """A way to train or to ask a language model.

    Every parameter that needs a gradient is trained, stored and exported.
    """

    trains = True
    """False for a method that only asks."""
    lora = True
    """Whether the backbone gets LoRA adapters when the method trains."""
    sections: ClassVar[tuple[type[Settings], ...]] = ()
    """Settings that several methods share, each registered with `@idiomgrid.section`. They decide the training's key,
    and are read with `backbone.section`."""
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

    def diagnose(self, items: Sequence[Any], model: Any) -> dict[str, Any]:
        """Looks into the model after it has answered.

        Args:
            items: The evaluated items, as `answer` gets them.
            model: A Model, and an AdaptedModel where the method has `adapt` or `soft_tokens`.

        Returns:
            Findings by name. The page shows each Panel with the cell's row, and MLflow gets each number.
        """
        return {}

    def overrides(self, name: str) -> bool:
        """Whether the subclass has its own version of the hook with this name."""
        return getattr(type(self), name) is not getattr(GenerativeMethod, name)

    @property
    def needs_weights(self) -> bool:
        """Only a model in the worker's own process can be built on."""
        return self.overrides("adapt") or self.overrides("soft_tokens")

    def architecture(self, backbone: Checkpoint, settings: Benchmark) -> Architecture:
        """The settings that decide this method's network on a backbone, and so the key of its training."""
        section_names = {settings_type: name for name, settings_type in SECTIONS.items()}
        sections = {section_names[settings_type]: settings.section(settings_type) for settings_type in self.sections}
        architecture = Architecture(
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
        return architecture.model_copy(update=sections)
