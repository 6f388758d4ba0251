"""Encode steps: frozen features of every row of the data, which all folds, shuffles and variants share."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file, save_file

from idiomgrid.data.admire import Question
from idiomgrid.models.rankers.linear import Features
from idiomgrid.store.steps import Job
from idiomgrid.tasks.admire.orders import Pictures, stored_data
from idiomgrid.tasks.admire.settings import Encoding

FEATURES_FILE = "features.safetensors"


def save_arrays(arrays: Features, file: Path) -> None:
    # safetensors writes an array's memory as it lies.
    save_file({name: np.ascontiguousarray(array) for name, array in arrays.items()}, file)


def encode(job: Job[Encoding]) -> None:
    data = stored_data(job)
    save_arrays(compute(job.settings, data.records, data.picture), job.output.folder / FEATURES_FILE)


def compute(encoding: Encoding, questions: Sequence[Question], pictures: Pictures) -> Features:
    from idiomgrid.models.rankers import features  # Steps that only read features run on the driver, without torch.

    if encoding.features == "picture":
        return features.picture_features(encoding.encoder, questions, pictures)
    extract = features.text_features if encoding.features == "text" else features.usage_features
    return extract(encoding.encoder, questions)


def stored_features(job: Job[Any], questions: Sequence[Question]) -> Features:
    """For some of the data's rows, from all of the job's encode steps."""
    position = {row.id: index for index, row in enumerate(stored_data(job).records)}
    chosen = [position[row.id] for row in questions]
    files = [job.input(role) / FEATURES_FILE for role, step in job.step.inputs.items() if step.kind == "encode"]
    return {name: values[chosen] for file in files for name, values in load_file(file).items()}
