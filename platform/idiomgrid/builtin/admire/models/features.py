"""The frozen features of AdMIRe rows. None of them reads a label, a file name or a candidate's position."""

import re
from collections.abc import Callable, Sequence
from difflib import SequenceMatcher
from pathlib import Path

import numpy as np

from idiomgrid import Encoder
from idiomgrid.builtin.admire.models.linear import Arrays
from idiomgrid.builtin.admire.records import CANDIDATES, RankingItem

PhraseInText = tuple[str, int, int]
"""A text, and where a phrase starts and ends in it."""

_FRAME = ("The phrase ", " is used here.")
_REACH = 400
"""Characters kept on each side of the phrase, so that truncation does not cut it off."""


def find_phrase(phrase: str, sentence: str) -> tuple[int, int]:
    """Where the phrase stands in the sentence. An inflected one is the run of words that is spelled most like it."""
    exact = re.search(re.escape(phrase), sentence, re.IGNORECASE)
    if exact:
        return exact.span()
    words = [word.span() for word in re.finditer(r"[^\s,.;:!?\"“”«»()，。、]+", sentence)]
    longest = len(phrase.replace("-", " ").split()) + 2
    runs = [(start, end) for at, (start, _) in enumerate(words) for _, end in words[at : at + longest]]

    def likeness(run: tuple[int, int]) -> float:
        start, end = run
        return SequenceMatcher(None, phrase.lower(), sentence[start:end].lower()).ratio()

    return max(runs, key=likeness, default=(0, len(sentence)))


def _in_sentence(row: RankingItem) -> PhraseInText:
    start, end = find_phrase(row.phrase, row.sentence)
    cut = max(0, start - _REACH)
    return row.sentence[cut : end + _REACH], start - cut, end - cut


def query_features(encoder: Encoder, rows: Sequence[RankingItem]) -> Arrays:
    """What candidates are compared with. The context is the sentence without the phrase."""
    queries = {
        "phrase": [row.phrase for row in rows],
        "sentence": [row.sentence for row in rows],
        "context": [text[:start] + text[end:] for text, start, end in map(_in_sentence, rows)],
    }
    return {name: encoder.texts(texts, f"{name}s") for name, texts in queries.items()}


def _stems(text: str) -> set[str]:
    return {word[:4] for word in re.findall(r"\w{3,}", text.lower())}


def _share_of_words(phrase: str, caption: str) -> float:
    stems = _stems(phrase)
    return len(stems & _stems(caption)) / max(1, len(stems))


def text_features(encoder: Encoder, items: Sequence[RankingItem]) -> Arrays:
    """The vectors of the captions, the phrase's words and the queries, and how many of the words a caption has."""
    rows = len(items)
    captions = [candidate.caption for row in items for candidate in row.candidates]
    # A caption's first sentence names its subject, and the rest describes details.
    leads = [re.split(r"(?<=[.!?])\s", caption)[0] for caption in captions]
    words = [row.phrase.split() for row in items]
    # Only the least and the greatest similarity to a word are used, so repeating one is harmless padding.
    width = max(map(len, words))
    padded = [word for own in words for word in own + own[:1] * (width - len(own))]
    overlap = [[_share_of_words(row.phrase, one.caption) for one in row.candidates] for row in items]
    return {
        "caption": encoder.texts(captions, "captions").reshape(rows, CANDIDATES, -1),
        "lead": encoder.texts(leads, "first sentences").reshape(rows, CANDIDATES, -1),
        "words": encoder.texts(padded, "words").reshape(rows, width, -1),
        "overlap": np.array(overlap),
        **query_features(encoder, items),
    }


def usage_features(encoder: Encoder, rows: Sequence[RankingItem]) -> Arrays:
    """How the sentence shifts the phrase's states from those in a neutral frame, and the states around it."""
    before, after = _FRAME
    used, around = encoder.phrases([_in_sentence(row) for row in rows], "sentences")
    framed = [(before + row.phrase + after, len(before), len(before + row.phrase)) for row in rows]
    return {"shift": used - encoder.phrases(framed, "phrases")[0], "around": around}


def picture_features(encoder: Encoder, items: Sequence[RankingItem], files: Callable[[str], Path]) -> Arrays:
    """Zero for rows without pictures, which no cell of this kind trains on or ranks."""
    names = [candidate.picture for row in items for candidate in row.candidates]
    found = encoder.pictures([files(name) for name in names if name])
    pictures = np.zeros((len(names), found.shape[1]), found.dtype)
    pictures[[name is not None for name in names]] = found
    queries = {f"picture {name}": vectors for name, vectors in query_features(encoder, items).items()}
    return {"picture": pictures.reshape(len(items), CANDIDATES, -1), **queries}
