"""`match`: whether an answer is more like its own idiom's meaning than like the decoys' meanings."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from idiomgrid.api.metrics.answers import Answers
from idiomgrid.api.metrics.base import Baseline, MetricRequest, Needs, Statistics
from idiomgrid.api.metrics.registry import metric
from idiomgrid.builtin.explain import form
from idiomgrid.builtin.explain.contrast import DECOY_SIGNATURE, AgainstDecoys, decoys_of, share_beaten
from idiomgrid.builtin.explain.records import Idiom
from idiomgrid.data.scripts import is_english, unread_language
from idiomgrid.data.text import CANONICAL, canonical
from idiomgrid.spec.base import Checkpoint, Settings

if TYPE_CHECKING:
    from idiomgrid.models.encoders.sentences import SentenceEncoder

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


def without_idiom(text: str, record: Idiom) -> str:
    """The encoder knows many idioms, so quoting one would borrow its understanding. Only a gold that does may."""
    words = re.findall(r"[^\s,;.!?।-]+", canonical(record.idiom))
    if not words or words[0].lower() not in text.lower():
        return text
    phrase = r"[\s,;.!?।-]*".join(map(re.escape, words))
    quoted = re.compile(rf"""["“‘'*]*(?<![a-z0-9]){phrase}s?(?![a-z0-9])(?:[,.]?["”’'*]+)?""", re.IGNORECASE)
    if any(quoted.search(canonical(meaning)) for meaning in record.meanings):
        return text
    rest = " ".join(quoted.sub(" ", text).split())
    return rest if any(map(str.isalnum, rest)) else ""


def default_encoder(records: Sequence[Idiom]) -> Checkpoint:
    return ENGLISH_ENCODER if is_english([record.meaning for record in records]) else MULTILINGUAL_ENCODER


@lru_cache(maxsize=1)
def _load(checkpoint: Checkpoint) -> "SentenceEncoder":
    from idiomgrid.models.encoders.sentences import SentenceEncoder

    return SentenceEncoder(checkpoint)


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
            golds = encoder.encode([canonical(meaning) for index in pool for meaning in records[index].meanings])
            firsts = np.cumsum([0, *(len(records[index].meanings) for index in pool[:-1])])
            for answers, column in zip(systems, columns, strict=True):
                stated = (canonical(stated_meaning(answers.predictions[index] or "")) for index in pool)
                texts = [without_idiom(text, records[index]) for text, index in zip(stated, pool, strict=True)]
                # An item with several meanings, as a decoy too, is as near as the nearest of them.
                cosines = np.maximum.reduceat(encoder.encode(texts) @ golds.T, firsts, axis=1)
                # An empty answer is no nearer to one meaning than to another.
                cosines[[not text for text in texts]] = 0
                for place in np.flatnonzero(is_decoy.any(axis=1)):
                    share = share_beaten(cosines[place, place], cosines[place, is_decoy[place]], TIED_COSINES)
                    column[pool[place]] = None if answers.predictions[pool[place]] is None else [share]
        return columns

    def signature(self, answers: Answers) -> str:
        return f"{answers.settings.signature}|{DECOY_SIGNATURE}|references:best|idiom:removed|{CANONICAL}"

    def baselines(self, answers: Answers) -> dict[str, Baseline]:
        models = form.form_models(answers.records, answers.partitions)
        if models is None:
            return {}
        guesses = [model.answer(record) for model, record in zip(models, answers.records, strict=True)]
        return {form.NAME: Baseline(form.MEANING, False, self.statistics(answers.saying(guesses)))}

    def caution(self, answers: Answers) -> str | None:
        if unread := unread_language(answers.settings, [record.meaning for record in answers.records]):
            return f"its encoder cannot read {unread}; set scoring.match.model to {MULTILINGUAL_ENCODER.id} or the like"
        return None
