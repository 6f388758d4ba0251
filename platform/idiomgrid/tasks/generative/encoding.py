"""Work that is done once and shared by every epoch, variant and seed: tokens and frozen features."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from PIL.Image import Image
from safetensors.torch import load_file, save_file

from idiomgrid.data.pictures import open_picture
from idiomgrid.data.stored import StoredData
from idiomgrid.errors import InputError
from idiomgrid.models.backbones import Example, PictureEncoder, Prompter, without_pixels
from idiomgrid.models.device import default_device
from idiomgrid.models.signals import SignalEncoder
from idiomgrid.spec.base import digest
from idiomgrid.store.steps import Job
from idiomgrid.tasks.generative.prompts import render
from idiomgrid.tasks.generative.settings import Item, Seeing, Signalling, Tokenising

_TOKENS_FILE = "tokens.safetensors"


def stored_data(job: Job[Any]) -> StoredData[Any]:
    return StoredData(job.input("data"), job.settings.record_type)


def _pictures(data: StoredData[Any]) -> set[Path]:
    return {data.picture(record.image) for record in data.records if record.image}


def _picture_file(picture: Path) -> str:
    return f"picture-{picture.name}.safetensors"


def _text_file(text: str) -> str:
    return f"text-{digest(text)}.safetensors"


def see(job: Job[Seeing]) -> None:
    """Leaves an empty artifact for a model that has no vision tower."""
    settings = job.settings
    prompter = Prompter(settings.backbone, settings.pictures)
    if not prompter.sees_pictures:
        return
    encoder = PictureEncoder(settings.backbone, settings.precision, default_device())
    for picture in _pictures(stored_data(job)):
        features = encoder.encode(prompter.example("?", None, open_picture(picture)))
        save_file(features, job.output.folder / _picture_file(picture))


def signal(job: Job[Signalling]) -> None:
    data = stored_data(job)
    encoder = SignalEncoder(job.settings.signal_encoders, default_device())
    for text in {record.text for record in data.records}:
        save_file(encoder.text(text), job.output.folder / _text_file(text))
    for picture in _pictures(data):
        save_file(encoder.picture(open_picture(picture)), job.output.folder / _picture_file(picture))


def example_of(record: Item, prompter: Prompter, template: str, picture: Path | None, *, answered: bool) -> Example:
    """The record's tokens. Its picture's pixels are dropped, since the cached features stand for them."""
    shown: Image | None = open_picture(picture) if picture and prompter.sees_pictures else None
    try:
        return without_pixels(
            prompter.example(render(template, record), record.description if answered else None, shown)
        )
    except InputError as error:
        raise InputError(f"record {record.id} ({record.text[:60]!r}): {error}") from None


def tokenise(job: Job[Tokenising]) -> None:
    """Test rows are tokenised too, without their answers, so that one which is too long is found before training."""
    data, prompter = stored_data(job), Prompter(job.settings.backbone, job.settings.pictures)
    tensors: Example = {}
    for index, record in enumerate(data.records):
        picture = data.picture(record.image) if record.image else None
        example = example_of(record, prompter, job.settings.prompt, picture, answered=record.split != "test")
        tensors |= {f"{index}/{key}": tensor for key, tensor in example.items()}
    save_file(tensors, job.output.folder / _TOKENS_FILE)


def read_tokens(folder: Path) -> dict[int, Example]:
    """By the record's position in the data."""
    examples: dict[int, Example] = defaultdict(dict)
    for name, tensor in load_file(folder / _TOKENS_FILE).items():
        index, _, key = name.partition("/")
        examples[int(index)][key] = tensor
    return dict(examples)


class Features:
    """A job's cached features. They are read for each batch, since all of them may not fit in memory."""

    def __init__(self, job: Job[Any]) -> None:
        vision = job.input("vision") if "vision" in job.step.inputs else None
        self._vision = vision if vision and any(vision.iterdir()) else None
        self._signals = job.input("signals") if "signals" in job.step.inputs else None

    def of(self, text: str, picture: Path | None) -> Example:
        files = [self._signals / _text_file(text)] if self._signals else []
        if picture:
            files += [folder / _picture_file(picture) for folder in (self._vision, self._signals) if folder]
        return {key: tensor for file in files for key, tensor in load_file(file).items()}
