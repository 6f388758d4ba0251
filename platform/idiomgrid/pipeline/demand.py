"""What a cell's model asks of a GPU, by its size and the lengths of its data."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from PIL import Image

from idiomgrid.api.backend import files_of
from idiomgrid.api.tasks.prompts import Prompts
from idiomgrid.errors import InputError
from idiomgrid.models.folders import local_folder, own_file, read_config, tokenizer_source
from idiomgrid.models.hf.inspection import inspected
from idiomgrid.models.hf.support import trained_parts
from idiomgrid.models.memory import Lengths, Trained, predicting_gib, training_gib
from idiomgrid.models.sizes import ModelSize, shipped_sizes, size_of
from idiomgrid.spec.base import Checkpoint
from idiomgrid.spec.benchmark import Benchmark
from idiomgrid.spec.generative import Architecture, Pictures
from idiomgrid.store.steps import Step

if TYPE_CHECKING:
    from idiomgrid.pipeline.plan import PlannedCell

PIXELS_A_TOKEN = 28 * 28
"""In Qwen2.5-VL, one of the models in which a picture's area decides its tokens."""
_TEMPLATE_TOKENS = 32
_BYTES_A_TOKEN = 3
"""Where the tokenizer is not on this machine."""
_USUAL_PICTURE_TOKENS, _MOST_PICTURE_TOKENS = 576, 2048
_LONGEST_RECORDS, _MEASURED_PICTURES = 16, 256


def area_decides_tokens(checkpoint: Checkpoint) -> bool:
    config = read_config(checkpoint)
    if config is None:
        shipped = shipped_sizes().get(checkpoint.root.id)
        return shipped is not None and shipped.picture_tokens is None
    return "spatial_merge_size" in (config.get("vision_config") or {})


def trained_by(planned: "PlannedCell") -> str | None:
    """What the cell trains of a generative model, in words."""
    for step in planned.steps:
        architecture = dict(step.settings).get("architecture")
        if step.runs_on == "trainers" and isinstance(architecture, Architecture):
            return trained_parts(architecture, files_of(planned.cell.model))
    return None


@dataclass(frozen=True)
class Demand:
    size: ModelSize
    planned: "PlannedCell"
    training: Step | None
    """The step that trains the model, if it is among those asked about."""
    is_rough: bool = False
    """Allows generously for each picture, which spares starting the model's processor."""

    @classmethod
    def of(cls, planned: "PlannedCell", steps: Sequence[Step]) -> Self | None:
        """Of these steps of the cell. None if no worker loads its model for them, or its size is unknown."""
        loading = [
            step for step in steps if step.runs_on in ("worker", "trainers") and "architecture" in dict(step.settings)
        ]
        size = size_of(files_of(planned.cell.model)) if loading else None
        training = next((step for step in loading if step.runs_on == "trainers"), None)
        return cls(size, planned, training) if size else None

    def gib(self, settings: Benchmark) -> float:
        """The most that any of the steps needs. Predicting holds the whole model, however training has sharded it."""
        predicting = predicting_gib(self.size, settings.precision, settings.quantization)
        if self.training is None:
            return predicting
        architecture: Architecture = dict(self.training.settings)["architecture"]
        trained = Trained(settings.lora.rank, bool(architecture.lora_on_experts), bool(architecture.signal_encoders))
        numbers = settings.precision, settings.quantization
        training = training_gib(
            self.size, *numbers, settings.training, self.lengths, trained, settings.resources.workers
        )
        return max(predicting, training)

    def roughly(self) -> Self:
        return replace(self, is_rough=True)

    @cached_property
    def lengths(self) -> Lengths:
        """Of the longest examples that the cell trains on."""
        assert self.training
        dataset = self.planned.source.dataset
        dataset = dataset.training.dataset if dataset.training else dataset
        checkpoint, records = files_of(self.planned.cell.model), dataset.records
        prompting: Any = self.training.inputs["tokens"].settings
        prompts = Prompts(prompting.model_copy(update={"shots": None}), ())
        examples = [(prompts.text(record), prompts.target(record)) for record in records if record.split != "test"]
        examples = examples or [(prompts.text(record), prompts.target(record)) for record in records]
        examples.sort(key=lambda texts: len("".join(texts).encode()))
        count = _token_counter(own_file(tokenizer_source(checkpoint), "tokenizer.json"))
        longest = [(count(prompt), count(answer)) for prompt, answer in examples[-_LONGEST_RECORDS:]]
        shot = count("".join(examples[len(examples) // 2])) + _TEMPLATE_TOKENS // 2
        text = max(map(sum, longest)) + _TEMPLATE_TOKENS + count(prompting.system_prompt or "")
        text += shot * (prompting.shots.count if prompting.shots else 0)
        shown = max(len(record.picture_names) for record in records) if dataset.pictures and self.size.tower else 0
        pictures = shown and shown * self._picture_tokens(
            checkpoint, prompting.pictures, list(dataset.pictures.values())
        )
        return Lengths(text + pictures, 1 + max(answer for _, answer in longest))

    def _picture_tokens(self, checkpoint: Checkpoint, settings: Pictures, files: list[Path]) -> int:
        """As the model's processor counts them or, where that is not on this machine, as is usual."""
        by_area = (settings.max_pixels or 12_000_000) // PIXELS_A_TOKEN if area_decides_tokens(checkpoint) else 0
        if self.is_rough:
            return max(by_area, _MOST_PICTURE_TOKENS)
        folder, counted = local_folder(checkpoint), None
        if folder:
            asked = {"pictures": settings.model_dump(), "sizes": _extreme_sizes(tuple(files[:_MEASURED_PICTURES]))}
            with suppress(InputError):  # Tokenising names the record whose picture is refused.
                counted = inspected("picture_tokens", folder, trust_remote_code=checkpoint.trust_remote_code, **asked)
        tiles = 9 if settings.tiling else 1
        return counted or by_area or tiles * (self.size.picture_tokens or _USUAL_PICTURE_TOKENS)


@lru_cache(maxsize=4)
def _token_counter(file: Path | None) -> Callable[[str], int]:
    if file is None:
        return lambda text: len(text.encode()) // _BYTES_A_TOKEN
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(file))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return lambda text: len(tokenizer.encode(text, add_special_tokens=False))


@lru_cache(maxsize=16)
def _extreme_sizes(files: tuple[Path, ...]) -> list[tuple[int, int]]:
    """Of the largest picture and of the most oblong one, which may be cut into the most tiles."""
    sizes = []
    for file in files:
        with Image.open(file) as picture:
            sizes.append(picture.size)
    largest = max(sizes, key=lambda size: size[0] * size[1])
    return sorted({largest, max(sizes, key=lambda size: max(size) / min(size))})
