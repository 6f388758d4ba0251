"""Work that is done once and shared by every epoch, variant and seed: tokens and frozen features."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from safetensors.torch import load_file, save_file

from idiomgrid.api.tasks.inputs import partition_of, pictures_of, stored_data
from idiomgrid.api.tasks.prompts import Prompts
from idiomgrid.api.tasks.settings import SignalFeatures, Tokenisation, VisionFeatures
from idiomgrid.compute.device import default_device
from idiomgrid.data.pictures import open_picture
from idiomgrid.errors import InputError
from idiomgrid.models.hf.backbones import Example, PictureEncoder, Prompter, without_pixels
from idiomgrid.models.hf.feature_files import FeatureWriter, picture_writer
from idiomgrid.models.hf.features import Features, picture_file, text_file
from idiomgrid.models.hf.signals import SignalEncoder
from idiomgrid.store.artifacts import DamagedArtifactError, Manifest, is_cache
from idiomgrid.store.progress import in_parts, track
from idiomgrid.store.records import StoredData
from idiomgrid.store.steps import Job

_TOKENS_FILE = "tokens.safetensors"


def _pictures(data: StoredData[Any]) -> dict[str, Path]:
    found = (picture for record in data.records for picture in pictures_of(record, data))
    return {picture.name: picture for picture in sorted(found)}


def _earlier_caches(job: Job[Any]) -> dict[str, Manifest]:
    """By their files: this step's caches of other pictures, so that a sample or a new row redoes none of them."""
    found = (job.store.manifest(key) for key in job.store.files.names("artifacts") if is_cache(key))
    same = [one for one in found if one and one.recipe | {"inputs": None} == job.step.recipe | {"inputs": None}]
    return {name: manifest for manifest in same for name in manifest.digests}


def encode_pictures(job: Job[VisionFeatures]) -> None:
    """Leaves an empty artifact for a model whose features are not cached, or that has no vision tower."""
    settings = job.settings
    prompter = Prompter(settings.backbone, settings.pictures)
    if not prompter.sees_pictures or prompter.family.plain:
        return
    encoder = PictureEncoder(settings.backbone, settings.precision, default_device())
    writer, earlier = picture_writer(prompter, encoder), _earlier_caches(job)

    def encode(pictures: list[Path]) -> None:
        missing = {}
        for picture in pictures:
            file = job.output.folder / picture_file(picture)
            try:
                file.write_bytes(job.store.read(earlier[file.name], file.name))
            except (KeyError, DamagedArtifactError):
                missing[file] = picture
        writer.write(missing)

    in_parts(job, _pictures(stored_data(job)), encode, "pictures", writer.part_size)


def encode_signals(job: Job[SignalFeatures]) -> None:
    data, folder = stored_data(job), job.output.folder
    encoder = SignalEncoder(job.settings.signal_encoders, default_device())
    text_writer = FeatureWriter[str](str, encoder.texts)
    image_writer = FeatureWriter[Path](lambda picture: encoder.pixels(open_picture(picture)), encoder.pictures)

    def encode_texts(texts: list[str]) -> None:
        text_writer.write({folder / text_file(text): text for text in texts})

    def encode_images(pictures: list[Path]) -> None:
        image_writer.write({folder / picture_file(picture): picture for picture in pictures})

    in_parts(job, {record.text: record.text for record in data.records}, encode_texts, "texts", text_writer.part_size)
    in_parts(job, _pictures(data), encode_images, "pictures", image_writer.part_size)


def tokenise(job: Job[Tokenisation]) -> None:
    """Test rows are tokenised too, without their answers, so that one which is too long is found before training."""
    settings, data = job.settings, stored_data(job)
    prompter = Prompter(settings.backbone, settings.pictures, settings.layout)
    prompts = Prompts(settings, partition_of(data.records, "test", settings.fold).train, data.picture)
    tensors: Example = {}
    for index, record in enumerate(track(job, data.records, "records")):
        answer = None if record.split == "test" and record.fold is None else prompts.target(record)
        try:
            example = without_pixels(prompter.example(prompts.of(record), answer))
        except InputError as error:
            raise InputError(f"record {record.id} ({record.text[:60]!r}): {error}") from None
        tensors |= {f"{index}/{key}": tensor for key, tensor in example.items()}
    save_file(tensors, job.output.folder / _TOKENS_FILE)


def read_tokens(folder: Path) -> dict[int, Example]:
    """By the record's position in the data."""
    examples: dict[int, Example] = defaultdict(dict)
    for name, tensor in load_file(folder / _TOKENS_FILE).items():
        index, _, key = name.partition("/")
        examples[int(index)][key] = tensor
    return dict(examples)


def features_of(job: Job[Any]) -> Features:
    vision, signals = (job.input(role) if role in job.step.inputs else None for role in ("vision", "signals"))
    return Features(job.settings.architecture, vision, signals)
