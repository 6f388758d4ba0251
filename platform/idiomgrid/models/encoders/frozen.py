"""A frozen encoder turns texts, and with CLIP or SigLIP pictures too, into vectors. Importing this loads no torch."""

from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

from idiomgrid.data.pictures import open_picture
from idiomgrid.models.encoders.kinds import own_pooling
from idiomgrid.spec.base import Checkpoint
from idiomgrid.store.steps import Job

if TYPE_CHECKING:
    from PIL.Image import Image

T = TypeVar("T")
Vectors = NDArray[np.float32]
Reading = Literal["sentences", "mean", "clip", "open_clip"]

BATCH_SIZE = 16


class Encoder:
    """A frozen sentence, CLIP or SigLIP encoder. It computes in fp32, and loads its weights when it first encodes.

    Each distinct input of a call is encoded once, so equal inputs get equal vectors, in whatever order they come.

    Args:
        checkpoint: Its weights.
        kind: `sentences` pools as the checkpoint's files say, and `mean` averages the last layer's token states.
            `clip` and `open_clip` also read pictures, from weights in transformers' or open_clip's format.
        job: Within a job, it shows its progress and goes on where a killed run has stopped. Each call then needs a
            `unit` of its own, which is what the progress counts.
    """

    def __init__(self, checkpoint: Checkpoint, kind: Reading = "sentences", job: Job[Any] | None = None) -> None:
        self.checkpoint = checkpoint
        self.kind = kind
        self._job = job

    def texts(self, texts: Sequence[str], unit: str = "texts") -> Vectors:
        """A unit vector for each text."""
        if self.kind != "sentences":
            return self._encode(texts, lambda batch: self._network.texts(batch), unit)
        if self._job is None:
            # Given all texts at once, the library makes better batches.
            return np.asarray(self._network.encode(texts))
        return self._encode(texts, lambda batch: self._network.encode(batch), unit)

    def pictures(self, pictures: Sequence["Path | Image"], unit: str = "pictures") -> Vectors:
        """A unit vector for each picture, in the space of the texts. Files are opened a batch at a time."""
        if self.kind not in ("clip", "open_clip"):
            raise ValueError(f"an encoder of the kind {self.kind} reads no pictures; choose clip or open_clip")
        # An open picture has no name, so it is known by its place.
        names = [picture if isinstance(picture, Path) else place for place, picture in enumerate(pictures)]

        def encode(batch: list[Any]) -> Any:
            opened = [open_picture(name) if isinstance(name, Path) else pictures[name] for name in batch]
            return self._network.pictures(opened)

        return self._encode(names, encode, unit)

    def phrases(self, phrases: Sequence[tuple[str, int, int]], unit: str = "phrases") -> tuple[Vectors, Vectors]:
        """How an encoder of the kind `mean` reads phrases in their texts, by the upper half of its layers.

        Args:
            phrases: Each is a text, and the characters at which the phrase starts and ends in it.

        Returns:
            The mean state of each phrase's tokens, and the mean state of the rest of its text.
        """
        if self.kind != "mean":
            raise ValueError(f"an encoder of the kind {self.kind} gives no token states; choose mean")
        both = self._encode(phrases, lambda batch: self._network.phrases(batch), unit)
        return both[:, 0], both[:, 1]

    def own_pooling(self, *, ask_hub: bool = True) -> str | None:
        """The pooling that the checkpoint's files name, such as `cls_token`. None for the plain mean, or for none."""
        return own_pooling(self.checkpoint, ask_hub=ask_hub)

    @cached_property
    def _network(self) -> Any:
        # Each of these takes seconds to import.
        if self.kind == "sentences":
            from idiomgrid.models.encoders.sentences import SentenceEncoder

            return SentenceEncoder(self.checkpoint)
        if self.kind == "mean":
            from idiomgrid.models.encoders.states import TokenStates

            return TokenStates(self.checkpoint)
        from idiomgrid.compute.device import default_device
        from idiomgrid.models.encoders.clip import load_clip

        return load_clip(self.checkpoint, default_device(), self.kind)

    def _encode(self, inputs: Sequence[T], encode: Callable[[list[T]], Any], unit: str) -> Vectors:
        # Among others of like length, an input needs little padding.
        distinct = sorted(set(inputs), key=lambda one: (len(str(one)), str(one)))
        if self._job:
            named = {str(place): one for place, one in enumerate(distinct)}
            saved = self._job.in_parts(named, lambda batch: encode(batch).tolist(), unit, BATCH_SIZE)
            vectors = list(saved.values())
        else:
            vectors = []
            for start in range(0, len(distinct), BATCH_SIZE):
                vectors += encode(distinct[start : start + BATCH_SIZE]).tolist()
        vector_of = dict(zip(distinct, vectors, strict=True))
        return np.array([vector_of[one] for one in inputs], np.float32)
