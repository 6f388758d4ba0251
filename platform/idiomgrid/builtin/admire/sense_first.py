"""The rankers on frozen encoders: `similarity`, and those that weigh the two senses before they order."""

import json

import numpy as np
from safetensors.numpy import load_file

from idiomgrid.api.method import method
from idiomgrid.api.work import Fitting, Prediction, Work
from idiomgrid.builtin.admire.features import Encoding, features_of, save_arrays, stored_features
from idiomgrid.builtin.admire.models.glosses import Glossing
from idiomgrid.builtin.admire.models.linear import similarity
from idiomgrid.builtin.admire.ranker import Orders, Ranker, RankRequest, orders_by, predict, soft_vote, stored_data
from idiomgrid.builtin.admire.records import SENSES
from idiomgrid.builtin.admire.rows import CellRows, RankerPrediction, RankerTraining
from idiomgrid.builtin.admire.settings import Admire
from idiomgrid.errors import InputError
from idiomgrid.spec.benchmark import Cell
from idiomgrid.store.steps import Job, stored_settings

MODEL_FILE = "model.safetensors"
COMPOUNDS_FILE = "compounds.json"
_GAINS = np.array([3, 1, 0.2, 0.1, 0])
"""DCG's gains, with a little for the next places so that they are ordered too."""


class SimilarityPrediction(RankerPrediction):
    encoding: Encoding


@method("similarity")
class Similarity(Ranker):
    """Untrained: the caption whose embedding is nearest to the sentence's comes first."""

    prediction_type = SimilarityPrediction

    def prediction(self, rows: CellRows) -> Prediction:
        encoding = Encoding(features="text", encoder=rows.cell.model.checkpoint)
        settings = SimilarityPrediction(encoding=encoding, **dict(rows.prediction))
        return Prediction("orders by similarity", predict, settings, {"text": encoding.described()}, light=True)

    def rank(self, request: RankRequest) -> Orders:
        features = features_of(request, [request.settings.encoding])
        return orders_by(request.items, similarity(features["caption"], features["sentence"]))


class SenseFirstTraining(RankerTraining, frozen=True):
    encodings: tuple[Encoding, ...]
    """Kept with the model, which can then rank new rows."""


@method("sense_first")
class SenseFirst(Ranker):
    """Two linear models on frozen encoders: one weighs the literal against the idiomatic sense, and one orders the
    captions for each sense."""

    train_on = ("train", "dev")
    prediction_type = RankerPrediction
    glosses = False

    def encodings(self, cell: Cell) -> tuple[Encoding, ...]:
        admire, text = cell.settings.section(Admire), cell.model.checkpoint
        glossing = Glossing(language_model=admire.gloss_first.language_model, precision=cell.settings.precision)
        usage, picture = admire.sense_first.usage_encoder, admire.sense_first.picture_encoder
        return (
            Encoding(features="text", encoder=text),
            Encoding(features="usage", encoder=usage),
            *[Encoding(features="picture", encoder=picture)] * self.pictures,
            *[Encoding(features="gloss", encoder=text, glossing=glossing)] * self.glosses,
            *[Encoding(features="picture gloss", encoder=picture, glossing=glossing)]
            * (self.glosses and self.pictures),
        )

    def prediction(self, rows: CellRows) -> Prediction:
        if any({row.sense for row in trained} != set(SENSES) for trained in rows.trained):
            raise InputError(f"{rows.cell.label} needs the sentence_type of every training row, and rows of both types")
        encodings = self.encodings(rows.cell)
        features: dict[str, Work] = {encoding.features: encoding.described() for encoding in encodings}
        inputs = dict(features)
        for training in rows.trainings:
            settings = SenseFirstTraining(encodings=encodings, **dict(training))
            inputs[f"model {training.round}.0"] = Fitting("sense and roles", train, settings, features, light=True)
        return Prediction("orders by sense", predict, rows.prediction, inputs, light=True)

    def rank(self, request: RankRequest) -> Orders:
        """The likeliest best picture comes first, and the others follow by their expected gain."""
        from idiomgrid.builtin.admire.models import roles, sense

        features = features_of(request, stored_settings(request.store, request.models[0], SenseFirstTraining).encodings)
        votes = []
        for folder in map(request.store.open, request.models):
            weights, trained = load_file(folder / MODEL_FILE), json.loads((folder / COMPOUNDS_FILE).read_bytes())
            literal = sense.literal_probability(weights, trained, features, [row.group for row in request.items])
            votes.append(roles.place_probabilities(weights, features, literal))
        places = soft_vote(votes, request.voters)
        gains = places @ _GAINS
        gains[np.arange(len(gains)), places[..., 0].argmax(1)] += _GAINS[0]
        return orders_by(request.items, gains)


@method("sense_first_vision")
class SenseFirstVision(SenseFirst):
    """`sense_first` with the pictures as well as their captions."""

    pictures = True


@method("gloss_first")
class GlossFirst(SenseFirst):
    """`sense_first` with the idiom's figurative meaning, as a frozen language model writes it."""

    glosses = True


@method("gloss_first_vision")
class GlossFirstVision(GlossFirst):
    """`gloss_first` with the pictures as well as their captions."""

    pictures = True


def train(job: Job[SenseFirstTraining]) -> None:
    from idiomgrid.builtin.admire.models import roles, sense  # scikit-learn would slow down every command.

    rows = job.settings.rows.select(stored_data(job).records, job.settings.round)
    features, groups = stored_features(job, rows), [row.group for row in rows]
    literal, gold = np.array([row.sense == "literal" for row in rows]), np.array([row.gold for row in rows])
    weights = sense.fit(features, literal, groups) | roles.fit(features, literal, gold)
    save_arrays(weights, job.output.folder / MODEL_FILE)
    (job.output.folder / COMPOUNDS_FILE).write_text(json.dumps(groups), encoding="utf-8")
    fitted = weights["sense"][0], weights["by role"], weights["by pair"]
    job.output.meta["trainable_parameters"] = sum(part.size for part in fitted)
