"""Fills a cache of frozen features: one file for each picture or text."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import Any, Generic, TypeVar

from safetensors.torch import save_file

from idiomgrid.compute.ahead import map_ahead
from idiomgrid.compute.device import default_device
from idiomgrid.compute.out_of_memory import ShrinkingBatches
from idiomgrid.models.hf.backbones import PictureEncoder, Prompter
from idiomgrid.models.hf.examples import Example

E = TypeVar("E")

# One picture fills a CPU, and its features are then the same to the last bit whatever else is in the data.
_BATCH_SIZE = {"cpu": 1, "cuda": 32}
# Work is saved, and progress shown, between parts. Within one, the inputs are prepared ahead.
_PART_SIZE = {"cpu": 1, "cuda": 512}


class FeatureWriter(Generic[E]):
    """While a GPU encodes one batch, other cores prepare the next ones and save the last."""

    def __init__(self, prepare: Callable[[E], Any], encode: Callable[[Sequence[Any]], list[Example]]) -> None:
        """`prepare` turns one source into an input, without the GPU. `encode` gives a batch of inputs' features."""
        self._prepare, self._encode = prepare, encode
        self._batches = ShrinkingBatches(_BATCH_SIZE[default_device().type])
        self.part_size = _PART_SIZE[default_device().type]

    def write(self, sources: Mapping[Path, E]) -> None:
        """Saves each source's features as the file that it stands under."""
        with ThreadPoolExecutor(1) as writer:
            list(writer.map(save_file, self._features(list(sources.values())), sources))

    def _features(self, sources: Sequence[E]) -> Iterator[Example]:
        inputs = map_ahead(self._prepare, sources)
        while batch := list(islice(inputs, self._batches.size)):
            for features in self._batches.map(self._encode, batch):
                yield from features


def picture_writer(prompter: Prompter, encoder: PictureEncoder) -> FeatureWriter[Path]:
    """For what a backbone's own vision tower makes of picture files."""

    def prepare(picture: Path) -> Example:
        return prompter.example([picture, "?"], None)

    return FeatureWriter(prepare, encoder.encode_batch)
