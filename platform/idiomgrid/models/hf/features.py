"""What a model reads of a prompt besides its tokens: picture features, and the signal encoders' states."""

from functools import cached_property, lru_cache
from pathlib import Path

import torch
from safetensors.torch import load_file

from idiomgrid.api.model import Prompt
from idiomgrid.compute.device import default_device
from idiomgrid.data.pictures import open_picture
from idiomgrid.models.hf.backbones import PictureEncoder, Prompter
from idiomgrid.models.hf.examples import Example, grid_of, pixels_of
from idiomgrid.models.hf.generative_model import GenerativeModel
from idiomgrid.models.hf.signals import SignalEncoder, signal_width
from idiomgrid.spec.base import digest
from idiomgrid.spec.generative import Architecture


def picture_file(picture: Path) -> str:
    """The store names a picture by its content."""
    return f"picture-{picture.name}.safetensors"


def text_file(text: str) -> str:
    return f"text-{digest(text)}.safetensors"


class Features:
    """Read from the caches a batch at a time, since all may not fit in memory. What they lack is computed."""

    def __init__(self, architecture: Architecture, vision: Path | None = None, signals: Path | None = None) -> None:
        self._architecture, self._vision, self._signals = architecture, vision, signals
        self._takes_pixels = False
        self._together = lru_cache(maxsize=64)(self._encode)

    def suit(self, network: GenerativeModel) -> None:
        """Call it once. A network that cannot read cached features then gets pixels."""
        self._prompter, self._takes_pixels = network.prompter, network.takes_pixels

    def of(self, prompt: Prompt) -> Example:
        return self._for_backbone(prompt) | self.signals(prompt)

    def signals(self, prompt: Prompt) -> Example:
        """An empty subject, like a missing picture, is one zero vector."""
        encoders = self._architecture.signal_encoders
        if not encoders:
            return {}
        subject = "".join(prompt.texts[-1:]) if prompt.subject is None else prompt.subject
        if subject:
            text = _cached(self._signals, text_file(subject)) or self._signal_encoder.text(subject)
        else:
            text = {"text_states": torch.zeros(1, signal_width(encoders.text))}
        pictures = [
            _cached(self._signals, picture_file(picture)) or self._signal_encoder.picture(open_picture(picture))
            for picture in prompt.all_pictures
        ]
        return text | _joined(pictures)

    def _for_backbone(self, prompt: Prompt) -> Example:
        pictures = prompt.all_pictures
        if not (pictures and self._prompter.sees_pictures):
            return {}
        if self._takes_pixels or self._prompter.family.plain:
            example = self._prompter.example(prompt, None)
            return pixels_of(example) | grid_of(example)
        if len(pictures) > 1 and self._prompter.joins_pictures:
            return self._together(*pictures)
        return _joined([_cached(self._vision, picture_file(one)) or self._encode(one) for one in pictures])

    def _encode(self, *pictures: Path) -> Example:
        return self._tower.encode(self._prompter.example([*pictures, "?"], None))

    @cached_property
    def _prompter(self) -> Prompter:
        return Prompter(self._architecture.backbone, self._architecture.pictures)

    @cached_property
    def _tower(self) -> PictureEncoder:
        return PictureEncoder(self._architecture.backbone, self._architecture.precision, default_device())

    @cached_property
    def _signal_encoder(self) -> SignalEncoder:
        assert self._architecture.signal_encoders
        return SignalEncoder(self._architecture.signal_encoders, default_device())


def _cached(folder: Path | None, name: str) -> Example | None:
    return load_file(folder / name) if folder and (folder / name).is_file() else None


def _joined(pictures: list[Example]) -> Example:
    if len(pictures) == 1:
        return pictures[0]  # Not copied, since a GPU waits for this.
    keys = set.intersection(*map(set, pictures)) if pictures else ()
    return {key: torch.cat([one[key] for one in pictures]) for key in keys}
