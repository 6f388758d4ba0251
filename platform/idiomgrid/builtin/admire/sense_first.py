"""`sense_first`, `gloss_first` and their twins with pictures: weigh the two senses, then order the candidates."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from idiomgrid.builtin.admire.features import (
    Encoding,
    Glossing,
    encode_step,
    new_features,
    save_arrays,
    stored_features,
)
from idiomgrid.builtin.admire.models.linear import Array, Features
from idiomgrid.builtin.admire.ranker import (
    Orders,
    Ranker,
    RankRequest,
    model_role,
    orders_by,
    round_models,
    soft_vote,
    stored_data,
    write_orders,
)
from idiomgrid.builtin.admire.records import SENSES, Question
from idiomgrid.builtin.admire.rows import CellRows, Fitting, Prediction
from idiomgrid.builtin.admire.settings import Admire
from idiomgrid.errors import InputError
from idiomgrid.models.methods import method
from idiomgrid.spec.benchmark import Cell
from idiomgrid.store.steps import Job, Step

MODEL_FILE = "model.safetensors"
COMPOUNDS_FILE = "compounds.json"
_GAINS = np.array([3, 1, 0.2, 0.1, 0])
"""DCG's gains, with a little for the next places so that they are ordered too."""


class SenseFirstFitting(Fitting):
    encodings: tuple[Encoding, ...]
    """Kept with the model, which can then rank new rows."""


@method("sense_first")
class SenseFirst(Ranker):
    """Two linear models on frozen encoders: one weighs the literal against the idiomatic sense, and one orders the
    captions for each sense."""

    train_on = ("train", "dev")

    def encodings(self, cell: Cell) -> list[Encoding]:
        own = cell.settings.section(Admire).sense_first
        return [
            Encoding(features="text", encoder=cell.model.checkpoint),
            Encoding(features="usage", encoder=own.usage_encoder),
            *([Encoding(features="picture", encoder=own.picture_encoder)] if self.pictures else []),
        ]

    def predictions(self, rows: CellRows, data: Step) -> Step:
        if any({row.sense for row in trained} != set(SENSES) for trained in rows.trained):
            raise InputError(f"{rows.cell.label} needs the sentence_type of every training row, and rows of both types")
        encodings = tuple(self.encodings(rows.cell))
        sources = {"data": data} | {encoding.features: encode_step(encoding, data) for encoding in encodings}
        inputs = dict(sources)
        for fitting in rows.fittings:
            settings = SenseFirstFitting(encodings=encodings, **dict(fitting))
            inputs[model_role(fitting.round, 0)] = Step(
                "train", "sense and roles", f"{__name__}:train", settings, sources, runs_on="driver"
            )
        return Step("predict", "orders by sense", f"{__name__}:predict", rows.prediction, inputs, runs_on="driver")

    def rank(self, request: RankRequest) -> Orders:
        features = new_features(request.fitting(SenseFirstFitting).encodings, request.questions, request.picture_file)
        places = [_places(folder, request.questions, features) for folder in request.models]
        return _orders(request.questions, soft_vote(places, request.voters))


@method("sense_first_vision")
class SenseFirstVision(SenseFirst):
    """`sense_first` with the pictures as well as their captions."""

    pictures = True


@method("gloss_first")
class GlossFirst(SenseFirst):
    """`sense_first` with the idiom's figurative meaning, as a frozen language model writes it."""

    def encodings(self, cell: Cell) -> list[Encoding]:
        admire = cell.settings.section(Admire)
        glossing = Glossing(language_model=admire.gloss_first.language_model, precision=cell.settings.precision)
        encodings = [
            *super().encodings(cell),
            Encoding(features="gloss", encoder=cell.model.checkpoint, glossing=glossing),
        ]
        if self.pictures:
            encodings.append(
                Encoding(features="picture gloss", encoder=admire.sense_first.picture_encoder, glossing=glossing)
            )
        return encodings


@method("gloss_first_vision")
class GlossFirstVision(GlossFirst):
    """`gloss_first` with the pictures as well as their captions."""

    pictures = True


def train(job: Job[SenseFirstFitting]) -> None:
    from idiomgrid.builtin.admire.models import roles, sense  # scikit-learn would slow down every command.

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
        (folder,) = round_models(job, round)
        orders |= _orders(questions, _places(folder, questions, stored_features(job, questions)))
    write_orders(job.output.folder, orders)


def _orders(questions: Sequence[Question], places: Array) -> Orders:
    """The likeliest best picture comes first, and the others follow by their expected gain."""
    gains = places @ _GAINS
    gains[np.arange(len(gains)), places[..., 0].argmax(1)] += _GAINS[0]
    return orders_by(questions, gains)


def _places(folder: Path, questions: Sequence[Question], features: Features) -> Array:
    from idiomgrid.builtin.admire.models import roles, sense

    weights = load_file(folder / MODEL_FILE)
    trained = json.loads((folder / COMPOUNDS_FILE).read_text(encoding="utf-8"))
    literal = sense.literal_probability(weights, trained, features, [row.group for row in questions])
    return roles.place_probabilities(weights, features, literal)
