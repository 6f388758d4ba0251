"""`match`: whether an answer is more like its own idiom's meaning than like the decoys' meanings."""

import re
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from idiomgrid import Answers, Checkpoint, Encoder, MetricRequest, Needs, Settings, Statistics, metric
from idiomgrid.builtin.explain.contrast import DECOY_SIGNATURE, AgainstDecoys, decoys_of, share_beaten
from idiomgrid.builtin.explain.quoting import without_idiom
from idiomgrid.builtin.explain.records import Idiom
from idiomgrid.text import canonical, is_english, unread_language

ENGLISH_ENCODER = Checkpoint(id="sentence-transformers/all-mpnet-base-v2")
MULTILINGUAL_ENCODER = Checkpoint(id="sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2")
TIED_COSINES = 1e-6

_LABEL = re.compile(
    r"""[*_]*\b(?:
        (?P<literal>literally|literal(?:\ english)?(?:\ translation|\ meaning)?|translation)
        | (?:(?:figurative|idiomatic|actual)\ )?meaning | figuratively
    )[*_]*:[*_\s]*""",
    re.IGNORECASE | re.VERBOSE,
)


class MatchSettings(Settings):
    model: Checkpoint | None = None
    """The sentence encoder. Default: an English one where the meanings are English, or else a multilingual one."""


def stated_meaning(answer: str) -> str:
    """What follows "Meaning:", less a labelled literal translation. An answer with no such label is taken whole."""
    labels = list(_LABEL.finditer(answer))
    ends = [*(label.start() for label in labels[1:]), len(answer)]
    parts = [answer[label.end() : end] for label, end in zip(labels, ends, strict=False) if not label["literal"]]
    return " ".join(" ".join(parts).split()) if parts else answer.strip()


def _compared(answer: str, record: Idiom) -> str:
    return without_idiom(canonical(stated_meaning(answer)), record.idiom, record.meanings)


def default_encoder(records: Sequence[Idiom]) -> Checkpoint:
    return ENGLISH_ENCODER if is_english([record.meaning for record in records]) else MULTILINGUAL_ENCODER


@lru_cache(maxsize=1)
def _load(checkpoint: Checkpoint) -> Encoder:
    return Encoder(checkpoint)


@metric("match", label="Match", Options=MatchSettings, version=2, leads=True, optional=True)
class Match(AgainstDecoys):
    """The share of similar idioms whose meaning is less like the answer than its own idiom's is; 0.5 is chance."""

    libraries = ("sentence-transformers", "transformers")

    def plan(self, request: MetricRequest) -> Needs:
        self.require_decoys(request)
        return Needs(request.options.model or default_encoder(request.records), worker=True)

    def statistics_of_each(self, systems: Sequence[Answers]) -> list[list[Statistics]]:
        """A pool at a time, so that memory does not grow with the data."""
        records, decoys, encoder = systems[0].records, systems[0].once(decoys_of), _load(systems[0].settings)
        columns: list[list[Statistics]] = [[[] for _ in records] for _ in systems]
        for pool in decoys.pools:
            is_decoy = decoys.among(pool)
            golds = encoder.texts([canonical(meaning) for index in pool for meaning in records[index].meanings])
            firsts = np.cumsum([0, *(len(records[index].meanings) for index in pool[:-1])])
            for answers, column in zip(systems, columns, strict=True):
                texts = [_compared(answers.predictions[index] or "", records[index]) for index in pool]
                # An item with several meanings, as a decoy too, is as near as the nearest of them.
                cosines = np.maximum.reduceat(encoder.texts(texts) @ golds.T, firsts, axis=1)
                # An empty answer is no nearer to one meaning than to another.
                cosines[[not text for text in texts]] = 0
                for place in np.flatnonzero(is_decoy.any(axis=1)):
                    share = share_beaten(cosines[place, place], cosines[place, is_decoy[place]], TIED_COSINES)
                    column[pool[place]] = None if answers.predictions[pool[place]] is None else [share]
        return columns

    def signature(self, answers: Answers) -> str:
        spelling = answers.spelling.removeprefix("spelling:")
        return f"{answers.settings.signature}|{DECOY_SIGNATURE}|references:best|idiom:removed|{spelling}"

    def caution(self, answers: Answers) -> str | None:
        unread = unread_language(answers.settings, [record.meaning for record in answers.records])
        if unread:
            return f"its encoder cannot read {unread}; set scoring.match.model to {MULTILINGUAL_ENCODER.id} or the like"
        return None
