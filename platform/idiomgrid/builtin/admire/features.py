"""Encode steps: frozen features of every row of the data, which all folds, shuffles and variants share."""

import json
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from safetensors.numpy import load_file, save_file
from tqdm import tqdm

from idiomgrid.builtin.admire.models.linear import Features
from idiomgrid.builtin.admire.models.pooling import own_pooling
from idiomgrid.builtin.admire.ranker import PictureFile, stored_data
from idiomgrid.builtin.admire.records import Question
from idiomgrid.errors import InputError
from idiomgrid.spec.base import Checkpoint, Settings
from idiomgrid.spec.training import Precision
from idiomgrid.store.progress import in_parts
from idiomgrid.store.steps import Job, Step

if TYPE_CHECKING:  # Steps that only read features run on the driver, without torch.
    from idiomgrid.builtin.admire.models.encoders import BatchRunner, TextEncoder

FEATURES_FILE = "features.safetensors"
GLOSSES_FILE = "glosses.json"


class Glossing(Settings):
    language_model: Checkpoint
    precision: Precision


class Encoding(Settings):
    features: Literal["text", "usage", "picture", "gloss", "picture gloss"]
    encoder: Checkpoint
    pooling: str | None = None
    """A sentence encoder's own, unless that is the plain mean."""
    glossing: Glossing | None = None

    def resolved(self, *, ask_hub: bool) -> Self:
        if self.features not in ("text", "gloss"):
            return self
        return self.model_copy(update={"pooling": own_pooling(self.encoder, ask_hub=ask_hub)})

    def text_encoder(self, run: "BatchRunner") -> "TextEncoder":
        from idiomgrid.builtin.admire.models.encoders import OwnPoolingEncoder, TokenEncoder

        return (OwnPoolingEncoder if self.pooling else TokenEncoder)(self.encoder, run)


def encode_step(encoding: Encoding, data: Step) -> Step:
    inputs = {"data": data}
    if encoding.glossing:
        inputs["glosses"] = Step("encode", "glosses", f"{__name__}:gloss", encoding.glossing, {"data": data})
    return Step("encode", f"{encoding.features} features", f"{__name__}:encode", encoding, inputs)


def gloss(job: Job[Glossing]) -> None:
    glosses = _glosses(job.settings, stored_data(job).records, partial(in_parts, job))
    (job.output.folder / GLOSSES_FILE).write_text(json.dumps(glosses, ensure_ascii=False, indent=0), encoding="utf-8")


def encode(job: Job[Encoding]) -> None:
    data = stored_data(job)
    glosses = json.loads((job.input("glosses") / GLOSSES_FILE).read_bytes()) if job.settings.glossing else {}
    features = _features(job.settings, data.records, data.picture, glosses, partial(in_parts, job))
    save_arrays(features, job.output.folder / FEATURES_FILE)


def stored_features(job: Job[Any], questions: Sequence[Question]) -> Features:
    """For some of the data's rows, from all of the job's encode steps."""
    position = {row.id: index for index, row in enumerate(stored_data(job).records)}
    chosen = [position[row.id] for row in questions]
    files = [job.input(role) / FEATURES_FILE for role, step in job.step.inputs.items() if step.kind == "encode"]
    return {name: values[chosen] for file in files for name, values in load_file(file).items()}


def new_features(encodings: Sequence[Encoding], questions: Sequence[Question], picture_file: PictureFile) -> Features:
    """For rows that are in no store."""
    for encoding in encodings:
        if not encoding.pooling and (pooling := encoding.resolved(ask_hub=True).pooling):
            raise InputError(
                f"this cell took the mean of {encoding.encoder.id}'s tokens, but that model's own pooling is "
                f"{pooling}. Run the benchmark again, and rank with the new cell"
            )
    glossings = {encoding.glossing for encoding in encodings if encoding.glossing}
    glosses = {glossing: _glosses(glossing, questions, run_with_bar) for glossing in glossings}
    features: Features = {}
    for encoding in encodings:
        own = glosses[encoding.glossing] if encoding.glossing else {}
        features |= _features(encoding, questions, picture_file, own, run_with_bar)
    return features


def run_with_bar(
    items: Mapping[str, Any], work: Callable[[list[Any]], Sequence[Any]], unit: str, batch_size: int
) -> dict[str, Any]:
    """As `in_parts`, for work outside a step."""
    waiting, results = list(items.values()), list[Any]()
    with tqdm(desc=unit, total=len(items), delay=2) as bar:
        for start in range(0, len(waiting), batch_size):
            results += work(waiting[start : start + batch_size])
            bar.update(len(results) - start)
    return dict(zip(items, results, strict=True))


def save_arrays(arrays: Features, file: Path) -> None:
    # safetensors writes an array's memory as it lies.
    save_file({name: np.ascontiguousarray(array) for name, array in arrays.items()}, file)


def _glosses(settings: Glossing, questions: Sequence[Question], run: "BatchRunner") -> dict[str, str]:
    from idiomgrid.builtin.admire.models.glosses import write_glosses

    return write_glosses(settings.language_model, settings.precision, [row.phrase for row in questions], run)


def _features(
    encoding: Encoding,
    questions: Sequence[Question],
    picture_file: PictureFile,
    glosses: Mapping[str, str],
    run: "BatchRunner",
) -> Features:
    from idiomgrid.builtin.admire.models import features
    from idiomgrid.builtin.admire.models.encoders import PictureEncoder, TokenEncoder

    match encoding.features:
        case "text":
            return features.text_features(encoding.text_encoder(run), questions)
        case "usage":
            return features.usage_features(TokenEncoder(encoding.encoder, run), questions)
        case "picture":
            return features.picture_features(PictureEncoder(encoding.encoder, run), questions, picture_file)
    encoder = encoding.text_encoder(run) if encoding.features == "gloss" else PictureEncoder(encoding.encoder, run)
    return {encoding.features: encoder.texts([glosses[row.phrase] for row in questions], "glosses")}
