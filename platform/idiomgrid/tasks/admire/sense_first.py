"""The work of `sense_first` and `sense_first_vision`: weigh the two senses, then order the pictures for them."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from idiomgrid.data.admire import Question
from idiomgrid.models.rankers import roles, sense
from idiomgrid.models.rankers.linear import Array, Features
from idiomgrid.store.artifacts import Store
from idiomgrid.store.cells import CellRecord
from idiomgrid.store.steps import Job, stored_settings
from idiomgrid.tasks.admire.features import compute, save_arrays, stored_features
from idiomgrid.tasks.admire.orders import Orders, Pictures, round_models, stored_data, vote, write_orders
from idiomgrid.tasks.admire.settings import Prediction, SenseFirstFitting

MODEL_FILE = "model.safetensors"
COMPOUNDS_FILE = "compounds.json"
_GAINS = np.array([3, 1, 0.2, 0.1, 0])
"""DCG's gains, with a little for the next places so that they are ordered too."""


def train(job: Job[SenseFirstFitting]) -> None:
    rows = job.settings.rows.select(stored_data(job).records, job.settings.round)
    features, groups = stored_features(job, rows), [row.group for row in rows]
    literal, gold = np.array([row.sense == "literal" for row in rows]), np.array([row.gold for row in rows])
    weights = sense.fit(features, literal, groups) | roles.fit(features, literal, gold)
    save_arrays(weights, job.output.folder / MODEL_FILE)
    (job.output.folder / COMPOUNDS_FILE).write_text(json.dumps(groups), encoding="utf-8")
    fitted = weights["sense"][0], weights["by role"], weights["by pair"]
    job.output.meta["trainable_parameters"] = sum(part.size for part in fitted)


def predict(job: Job[Prediction]) -> None:
    orders: Orders = {}
    for round, questions in enumerate(job.settings.rounds(stored_data(job).records)):
        orders |= _orders(round_models(job, round), questions, stored_features(job, questions))
    write_orders(job.output.folder, orders)


def rank(store: Store, record: CellRecord, questions: Sequence[Question], pictures: Pictures) -> Orders:
    features: Features = {}
    for encoding in stored_settings(store, record.artifacts("train")[0], SenseFirstFitting).encodings:
        features |= compute(encoding, questions, pictures)
    return _orders([store.open(key) for key in record.artifacts("train")], questions, features)


def _orders(models: Sequence[Path], questions: Sequence[Question], features: Features) -> Orders:
    """The likeliest best picture comes first, and the others follow by their expected gain."""
    places = np.mean([_places(folder, questions, features) for folder in models], axis=0)
    gains = places @ _GAINS
    gains[np.arange(len(gains)), places[..., 0].argmax(1)] += _GAINS[0]
    return vote(questions, [gains])


def _places(folder: Path, questions: Sequence[Question], features: Features) -> Array:
    weights = load_file(folder / MODEL_FILE)
    trained = json.loads((folder / COMPOUNDS_FILE).read_text(encoding="utf-8"))
    literal = sense.literal_probability(weights, trained, features, [row.group for row in questions])
    return roles.place_probabilities(weights, features, literal)
