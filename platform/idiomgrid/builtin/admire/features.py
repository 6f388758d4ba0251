"""Encode steps: frozen features of every row of the data, which all folds, shuffles and variants share."""

import json
from collections.abc import Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from safetensors.numpy import load_file, save_file

from idiomgrid import Encoder
from idiomgrid.api import work
from idiomgrid.builtin.admire.models.glosses import Glossing, write_glosses
from idiomgrid.builtin.admire.models.linear import Features
from idiomgrid.builtin.admire.ranker import RankRequest, stored_data
from idiomgrid.builtin.admire.rows import Items
from idiomgrid.errors import InputError
from idiomgrid.models.encoders.kinds import own_pooling
from idiomgrid.spec.base import Checkpoint, Settings
from idiomgrid.store.progress import in_parts
from idiomgrid.store.steps import Job

FEATURES_FILE = "features.safetensors"
GLOSSES_FILE = "glosses.json"


class Encoding(Settings):
    features: Literal["text", "usage", "picture", "gloss", "picture gloss"]
    encoder: Checkpoint
    pooling: str | None = None
    """A sentence encoder's own, unless that is the plain mean."""
    glossing: Glossing | None = None

    def resolved(self, *, ask_hub: bool) -> Self:
        pooling = own_pooling(self.encoder, ask_hub=ask_hub) if self.features in ("text", "gloss") else None
        return self.model_copy(update={"pooling": pooling})

    def described(self) -> work.Features:
        """The work that computes these features, after the glosses if it reads any."""
        inputs = {"glosses": work.Features("glosses", gloss, self.glossing)} if self.glossing else {}
        return work.Features(f"{self.features} features", encode, self, inputs)

    def compute(self, request: RankRequest, glosses: Mapping[str, str]) -> Features:
        from idiomgrid.builtin.admire.models import features

        kind: Any = "clip" if "picture" in self.features else "sentences" if self.pooling else "mean"
        encoder, items = Encoder(self.encoder, kind, request.job), request.items
        if self.glossing:
            return {self.features: encoder.texts([glosses[row.phrase] for row in items], "glosses")}
        if self.features == "picture":
            return features.picture_features(encoder, items, request.picture_file)
        return (features.text_features if self.features == "text" else features.usage_features)(encoder, items)


def gloss(job: Job[Glossing]) -> None:
    glosses = write_glosses(job.settings, [row.phrase for row in stored_data(job).records], partial(in_parts, job))
    (job.output.folder / GLOSSES_FILE).write_text(json.dumps(glosses, ensure_ascii=False, indent=0), encoding="utf-8")


def encode(job: Job[Encoding]) -> None:
    data = stored_data(job)
    glosses = json.loads((job.input("glosses") / GLOSSES_FILE).read_bytes()) if job.settings.glossing else {}
    features = job.settings.compute(RankRequest(job.store, None, data.records, data.picture, job=job), glosses)
    save_arrays(features, job.output.folder / FEATURES_FILE)


def stored_features(job: Job[Any], items: Items) -> Features:
    """For some of the data's rows, from all of the job's encode steps."""
    position = {row.id: index for index, row in enumerate(stored_data(job).records)}
    chosen = [position[row.id] for row in items]
    files = [job.input(role) / FEATURES_FILE for role, step in job.step.inputs.items() if step.kind == "encode"]
    return {name: values[chosen] for file in files for name, values in load_file(file).items()}


def features_of(request: RankRequest, encodings: Sequence[Encoding]) -> Features:
    """Those of new rows are computed."""
    if request.job:
        return stored_features(request.job, request.items)
    for encoding in encodings:
        pooling = None if encoding.pooling else encoding.resolved(ask_hub=True).pooling
        if pooling:
            raise InputError(
                f"this cell took the mean of {encoding.encoder.id}'s tokens, but that model's own pooling is "
                f"{pooling}. Run the benchmark again, and rank with the new cell"
            )
    phrases = [row.phrase for row in request.items]
    glosses = cache(lambda glossing: write_glosses(glossing, phrases, request.run) if glossing else {})
    return {name: array for one in encodings for name, array in one.compute(request, glosses(one.glossing)).items()}


def save_arrays(arrays: Features, file: Path) -> None:
    # safetensors writes an array's memory as it lies.
    save_file({name: np.ascontiguousarray(array) for name, array in arrays.items()}, file)
