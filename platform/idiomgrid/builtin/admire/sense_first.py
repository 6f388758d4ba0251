"""The rankers on frozen encoders: `similarity`, and those that weigh the two senses before they order."""

import json
from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from safetensors.numpy import load_file

from idiomgrid import Cell, Features, Fitting, InputError, Items, Job, method
from idiomgrid.builtin.admire.features import Encoding, described, features_of, save_arrays
from idiomgrid.builtin.admire.models.glosses import Glossing
from idiomgrid.builtin.admire.models.linear import Array, similarity
from idiomgrid.builtin.admire.orders import ComputedOrders
from idiomgrid.builtin.admire.ranker import Ranker, RankerTraining
from idiomgrid.builtin.admire.records import SENSES, RankingItem
from idiomgrid.builtin.admire.settings import Admire

MODEL_FILE = "model.safetensors"
COMPOUNDS_FILE = "compounds.json"
_GAINS = np.array([3, 1, 0.2, 0.1, 0])
"""DCG's gains, with a little for the next places so that they are ordered too."""


class OrdersBySimilarity(ComputedOrders):
    """By the cosine of each caption with the sentence."""

    title: ClassVar[str] = "orders by similarity"
    light: ClassVar[bool] = True
    encoding: Encoding

    def features(self) -> dict[str, Features]:
        return described([self.encoding])

    def check_stored(self) -> None:
        self.encoding.check_pooling()

    def scores(self, items: Items) -> Array:
        features = features_of(items.records, [self.encoding], items.job)
        return similarity(features["caption"], features["sentence"])


@method("similarity")
class Similarity(Ranker):
    """Untrained: the caption whose embedding is nearest to the sentence's comes first."""

    inquiry_type = OrdersBySimilarity

    def inquiry(self, cell: Cell) -> OrdersBySimilarity:
        encoding = Encoding(features="text", encoder=cell.model.checkpoint)
        return OrdersBySimilarity(encoding=encoding, method_source=self.source)


class OrdersBySense(ComputedOrders):
    """The likeliest best picture comes first, and the others follow by their expected gain."""

    title: ClassVar[str] = "orders by sense"
    light: ClassVar[bool] = True
    encodings: tuple[Encoding, ...]

    def features(self) -> dict[str, Features]:
        return described(self.encodings)

    def check_stored(self) -> None:
        for encoding in self.encodings:
            encoding.check_pooling()

    def scores(self, items: Items) -> Array:
        from idiomgrid.builtin.admire.models import roles, sense  # scikit-learn would slow down every command.

        features = features_of(items.records, self.encodings, items.job)
        compounds = [row.group for row in items.records]
        votes = []
        for folder in items.job.trainings:
            weights = load_file(folder / MODEL_FILE)
            trained_compounds = json.loads((folder / COMPOUNDS_FILE).read_bytes())
            literal = sense.literal_probability(weights, trained_compounds, features, compounds)
            votes.append(roles.place_probabilities(weights, features, literal))
        places = np.mean(votes, axis=0)  # [rows, candidates, places]

        gains = places @ _GAINS
        likeliest_best = places[..., 0].argmax(1)
        gains[np.arange(len(gains)), likeliest_best] += _GAINS[0]
        return gains


class SenseFirstTraining(RankerTraining, frozen=True):
    encodings: tuple[Encoding, ...]


@method("sense_first")
class SenseFirst(Ranker):
    """Two linear models on frozen encoders: one weighs the literal against the idiomatic sense, and one orders the
    captions for each sense."""

    train_on = ("train", "dev")
    inquiry_type = OrdersBySense
    glosses: ClassVar[bool] = False

    def encodings(self, cell: Cell) -> tuple[Encoding, ...]:
        """The features that its models read."""
        admire = cell.settings.section(Admire)
        text_encoder, picture_encoder = cell.model.checkpoint, admire.sense_first.picture_encoder
        glossing = Glossing(language_model=admire.gloss_first.language_model, precision=cell.settings.precision)
        found = [
            Encoding(features="text", encoder=text_encoder),
            Encoding(features="usage", encoder=admire.sense_first.usage_encoder),
        ]
        if self.pictures:
            found.append(Encoding(features="picture", encoder=picture_encoder))
        if self.glosses:
            found.append(Encoding(features="gloss", encoder=text_encoder, glossing=glossing))
        if self.glosses and self.pictures:
            found.append(Encoding(features="picture gloss", encoder=picture_encoder, glossing=glossing))
        return tuple(found)

    def inquiry(self, cell: Cell) -> OrdersBySense:
        return OrdersBySense(encodings=self.encodings(cell), method_source=self.source)

    def trainings(self, cell: Cell, training: RankerTraining, rows: Sequence[RankingItem]) -> list[Fitting]:
        if {row.sense for row in rows} != set(SENSES):
            raise InputError(f"{cell.label} needs the sentence_type of every training row, and rows of both types")
        encodings = self.encodings(cell)
        settings = SenseFirstTraining(encodings=encodings, **dict(training))
        return [Fitting("sense and roles", train, settings, described(encodings), light=True)]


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
    """The work that fits one fold's two linear models."""
    from idiomgrid.builtin.admire.models import roles, sense

    rows = job.settings.select(job.data.records)
    features = features_of(rows, job.settings.encodings, job)
    compounds = [row.group for row in rows]
    literal = np.array([row.sense == "literal" for row in rows])
    gold = np.array([row.gold for row in rows])

    weights = sense.fit(features, literal, compounds) | roles.fit(features, literal, gold)
    save_arrays(weights, job.folder / MODEL_FILE)
    (job.folder / COMPOUNDS_FILE).write_text(json.dumps(compounds), encoding="utf-8")
    fitted = weights["sense"][0], weights["by role"], weights["by pair"]
    job.meta["trainable_parameters"] = sum(part.size for part in fitted)
