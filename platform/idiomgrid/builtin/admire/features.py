"""Frozen features of every row of the data, which all folds, shuffles and variants share."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from safetensors.numpy import load_file, save_file

from idiomgrid import Checkpoint, Encoder, Features, InputError, Job, Settings
from idiomgrid.builtin.admire.models import features
from idiomgrid.builtin.admire.models.glosses import Glossing, write_glosses
from idiomgrid.builtin.admire.models.linear import Arrays
from idiomgrid.builtin.admire.records import RankingItem

FEATURES_FILE = "features.safetensors"
GLOSSES_FILE = "glosses.json"


class Encoding(Settings):
    """One kind of features, by one encoder."""

    features: Literal["text", "usage", "picture", "gloss", "picture gloss"]
    encoder: Checkpoint
    pooling: str | None = None
    """A sentence encoder's own, unless that is the plain mean."""
    glossing: Glossing | None = None

    def resolved(self, *, ask_hub: bool) -> Self:
        is_pooled = self.features in ("text", "gloss")
        pooling = Encoder(self.encoder).own_pooling(ask_hub=ask_hub) if is_pooled else None
        return self.model_copy(update={"pooling": pooling})

    def check_pooling(self) -> None:
        """Refuses the encoding of a stored cell that took the mean where the encoder has a pooling of its own."""
        pooling = None if self.pooling else self.resolved(ask_hub=True).pooling
        if pooling:
            raise InputError(
                f"this cell took the mean of {self.encoder.id}'s tokens, but that model's own pooling is "
                f"{pooling}. Run the benchmark again, and rank with the new cell"
            )

    def open(self, job: Job[Any] | None = None) -> Encoder:
        """The encoder, as these features read it."""
        if self.features in ("picture", "picture gloss"):
            return Encoder(self.encoder, "clip", job)
        return Encoder(self.encoder, "sentences" if self.pooling else "mean", job)


def described(encodings: Sequence[Encoding]) -> dict[str, Features]:
    """The work that computes each kind of features, after the glosses if it reads any."""
    found = {}
    for encoding in encodings:
        inputs = {"glosses": Features("glosses", gloss, encoding.glossing)} if encoding.glossing else {}
        found[str(encoding.features)] = Features(f"{encoding.features} features", encode, encoding, inputs)
    return found


def gloss(job: Job[Glossing]) -> None:
    """The work that writes each compound's figurative meaning."""
    glosses = write_glosses(job.settings, [row.phrase for row in job.data.records], job.in_parts)
    (job.folder / GLOSSES_FILE).write_text(json.dumps(glosses, ensure_ascii=False, indent=0), encoding="utf-8")


def encode(job: Job[Encoding]) -> None:
    """The work that computes one kind of features, for all of the data's rows in their order."""
    encoding, rows = job.settings, job.data.records
    encoder = encoding.open(job)
    arrays: Arrays
    if encoding.glossing:
        glosses: Mapping[str, str] = json.loads((job.input("glosses") / GLOSSES_FILE).read_bytes())
        arrays = {encoding.features: encoder.texts([glosses[row.phrase] for row in rows], "glosses")}
    elif encoding.features == "picture":
        arrays = features.picture_features(encoder, rows, job.data.picture)
    elif encoding.features == "text":
        arrays = features.text_features(encoder, rows)
    else:
        arrays = features.usage_features(encoder, rows)
    save_arrays(arrays, job.folder / FEATURES_FILE)


def features_of(rows: Sequence[RankingItem], encodings: Sequence[Encoding], job: Job[Any]) -> Arrays:
    """The features of some of the data's rows, for a job whose inputs are the `described` encodings."""
    position = {row.id: index for index, row in enumerate(job.data.records)}
    chosen = [position[row.id] for row in rows]
    found = {}
    for encoding in encodings:
        for name, values in load_file(job.input(encoding.features) / FEATURES_FILE).items():
            found[name] = values[chosen]
    return found


def save_arrays(arrays: Arrays, file: Path) -> None:
    """Writes named arrays as safetensors."""
    # safetensors writes an array's memory as it lies.
    save_file({name: np.ascontiguousarray(array) for name, array in arrays.items()}, file)
