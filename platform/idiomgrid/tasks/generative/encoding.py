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
from idiomgrid.models.examples import pixels_of
from idiomgrid.models.prompt import Prompt
from idiomgrid.models.signals import SignalEncoder
from idiomgrid.spec.base import digest
from idiomgrid.store.progress import in_parts, track
from idiomgrid.store.steps import Job
from idiomgrid.tasks.generative.inputs import partition_of, picture_of, stored_data
from idiomgrid.tasks.generative.prompts import Prompts
from idiomgrid.tasks.generative.settings import SignalFeatures, Tokenisation, VisionFeatures

_TOKENS_FILE = "tokens.safetensors"


def _pictures(data: StoredData[Any]) -> dict[str, Path]:
    found = filter(None, (picture_of(record, data) for record in data.records))
    return {picture.name: picture for picture in sorted(found)}


def _picture_file(picture: Path) -> str:
    return f"picture-{picture.name}.safetensors"


def _text_file(text: str) -> str:
    return f"text-{digest(text)}.safetensors"


def encode_pictures(job: Job[VisionFeatures]) -> None:
    """Leaves an empty artifact for a model whose features are not cached, or that has no vision tower."""
    settings = job.settings
    prompter = Prompter(settings.backbone, settings.pictures)
    if not prompter.family.tower:
        return
    encoder = PictureEncoder(settings.backbone, settings.precision, default_device())

    def encode(pictures: list[Path]) -> None:
        for picture in pictures:
            features = encoder.encode(prompter.example("?", None, open_picture(picture)))
            save_file(features, job.output.folder / _picture_file(picture))

    in_parts(job, _pictures(stored_data(job)), encode, "pictures")


def encode_signals(job: Job[SignalFeatures]) -> None:
    data, folder = stored_data(job), job.output.folder
    encoder = SignalEncoder(job.settings.signal_encoders, default_device())

    def encode_texts(texts: list[str]) -> None:
        for text in texts:
            save_file(encoder.text(text), folder / _text_file(text))

    def encode_images(pictures: list[Path]) -> None:
        for picture in pictures:
            save_file(encoder.picture(open_picture(picture)), folder / _picture_file(picture))

    in_parts(job, {record.text: record.text for record in data.records}, encode_texts, "texts")
    in_parts(job, _pictures(data), encode_images, "pictures")


def example_of(record: Any, prompter: Prompter, prompt: Prompt, answer: str | None, picture: Path | None) -> Example:
    """The record's tokens. Its picture's pixels are dropped, since `Features` stands for them."""
    shown: Image | None = open_picture(picture) if picture and prompter.sees_pictures else None
    try:
        return without_pixels(prompter.example(prompt, answer, shown))
    except InputError as error:
        raise InputError(f"record {record.id} ({record.text[:60]!r}): {error}") from None


def tokenise(job: Job[Tokenisation]) -> None:
    """Test rows are tokenised too, without their answers, so that one which is too long is found before training."""
    settings, data = job.settings, stored_data(job)
    prompter = Prompter(settings.backbone, settings.pictures, settings.layout)
    prompts = Prompts(settings, partition_of(data.records, "test", settings.fold).train)
    tensors: Example = {}
    for index, record in enumerate(track(job, data.records, "records")):
        answer = None if record.split == "test" and record.fold is None else record.description
        example = example_of(record, prompter, prompts.of(record), answer, picture_of(record, data))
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
    """A job's cached features. They are read for each batch, since all of them may not fit in memory.

    A backbone of no known family has none, and gets its pixels instead.
    """

    def __init__(self, job: Job[Any]) -> None:
        vision = job.input("vision") if "vision" in job.step.inputs else None
        self._vision = vision if vision and any(vision.iterdir()) else None
        self._signals = job.input("signals") if "signals" in job.step.inputs else None
        architecture = job.settings.architecture
        self._prompter = Prompter(architecture.backbone, architecture.pictures) if vision and not self._vision else None

    def of(self, text: str, picture: Path | None) -> Example:
        files = [self._signals / _text_file(text)] if self._signals else []
        if picture:
            files += [folder / _picture_file(picture) for folder in (self._vision, self._signals) if folder]
        features = {key: tensor for file in files for key, tensor in load_file(file).items()}
        if picture and self._prompter and self._prompter.sees_pictures:
            features |= pixels_of(self._prompter.example("?", None, open_picture(picture)))
        return features
