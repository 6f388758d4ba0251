"""The two ways in which an encoder scores a prompt with an option. Importing this loads no torch."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from idiomgrid.api.model import Part, Prompt
from idiomgrid.api.requests import PairScorer
from idiomgrid.models.encoders.cross_settings import CrossEncoderSettings
from idiomgrid.models.encoders.frozen import Encoder, Vectors

PAIRS_A_BATCH = 16
ENSEMBLE_BATCH_SIZE = 256
"""Each member's weights are loaded once a call, so an ensemble takes larger calls than a single model."""


class ByHead(PairScorer):
    """A cross-encoder reads a prompt's text and an option together.

    Args:
        trainings: The folder of each training. With several, a pair gets the mean of their scores.
        keeps_ending: A pair that is too long loses its start, since the options follow from the prompt's end.
    """

    def __init__(self, settings: CrossEncoderSettings, trainings: Sequence[Path], *, keeps_ending: bool) -> None:
        from idiomgrid.compute.device import default_device
        from idiomgrid.models.encoders.cross import CrossEncoder

        self._model = CrossEncoder(settings).to(default_device()).eval()
        if keeps_ending:
            self._model.tokenizer.truncation_side = "left"
        self._trainings = trainings
        self._loaded: Path | None = None
        if len(trainings) > 1:
            self.batch_size = ENSEMBLE_BATCH_SIZE

    def score_pairs(self, pairs: Sequence[tuple[Prompt, Part]]) -> list[float]:
        texts = [(prompt.texts[-1], str(option)) for prompt, option in pairs]
        # In this order a batch has little padding.
        ordered = sorted(set(texts), key=lambda pair: (len(self._model.tokens(*pair)["input_ids"]), pair))
        members: Sequence[Path | None] = self._trainings or (None,)
        by_member = [self._scores(ordered, training) for training in members]
        means = dict(zip(ordered, np.mean(by_member, axis=0).tolist(), strict=True))
        return [means[pair] for pair in texts]

    def _scores(self, pairs: Sequence[tuple[str, str]], training: Path | None) -> list[float]:
        from idiomgrid.training.weights import load_weights

        if training and training != self._loaded:
            load_weights(self._model, training)
            self._loaded = training
        scores = []
        for start in range(0, len(pairs), PAIRS_A_BATCH):
            scores += self._model.scores(pairs[start : start + PAIRS_A_BATCH])
        return scores


class ByCosine(PairScorer):
    """A dual encoder takes a prompt for the mean of its pictures or, without any, for its text."""

    def __init__(self, encoder: Encoder, sees_pictures: bool) -> None:
        self._encoder = encoder
        self._sees_pictures = sees_pictures
        self._vectors: dict[Part, Vectors] = {}
        """Kept, since a floor has the same options as the predictions."""

    def score_pairs(self, pairs: Sequence[tuple[Prompt, Part]]) -> list[float]:
        queries = [self._query(prompt) for prompt, _ in pairs]
        options = [option for _, option in pairs]
        self._encode([part for query in queries for part in query] + options)
        scores = []
        for query, option in zip(queries, options, strict=True):
            mean = np.mean([self._vectors[part] for part in query], axis=0)
            scores.append(float(self._vectors[option] @ mean))
        return scores

    def _query(self, prompt: Prompt) -> Sequence[Part]:
        return prompt.pictures if self._sees_pictures and prompt.pictures else prompt.texts

    def _encode(self, parts: Sequence[Part]) -> None:
        new = [part for part in parts if part not in self._vectors]
        texts = [part for part in new if isinstance(part, str)]
        pictures = [part for part in new if isinstance(part, Path)]
        if texts:
            self._vectors.update(zip(texts, self._encoder.texts(texts), strict=True))
        if pictures:
            self._vectors.update(zip(pictures, self._encoder.pictures(pictures), strict=True))
