"""The frozen features of AdMIRe rows. None of them reads a label, a file name or a candidate's position."""

import re
from collections.abc import Callable, Sequence
from difflib import SequenceMatcher
from pathlib import Path

import numpy as np

from idiomgrid.data.admire import CANDIDATES, Question
from idiomgrid.models.rankers.encoders import Marked, PictureEncoder, TextEncoder
from idiomgrid.models.rankers.linear import Features
from idiomgrid.spec.base import Checkpoint

_FRAME = ("The phrase ", " is used here.")
_REACH = 400
"""Characters kept on each side of the phrase, so that truncation does not cut it off."""


def find_phrase(phrase: str, sentence: str) -> tuple[int, int]:
    """Where the phrase stands in the sentence. An inflected one is the run of words that is spelled most like it."""
    if exact := re.search(re.escape(phrase), sentence, re.IGNORECASE):
        return exact.span()
    words = [word.span() for word in re.finditer(r"[^\s,.;:!?\"“”«»()，。、]+", sentence)]
    longest = len(phrase.replace("-", " ").split()) + 2
    runs = [(start, end) for at, (start, _) in enumerate(words) for _, end in words[at : at + longest]]
    return max(
        runs,
        key=lambda run: SequenceMatcher(None, phrase.lower(), sentence[run[0] : run[1]].lower()).ratio(),
        default=(0, len(sentence)),
    )


def _in_sentence(row: Question) -> Marked:
    start, end = find_phrase(row.phrase, row.sentence)
    cut = max(0, start - _REACH)
    return row.sentence[cut : end + _REACH], start - cut, end - cut


def _queries(questions: Sequence[Question]) -> dict[str, list[str]]:
    """What candidates are compared with. The context is the sentence without the phrase."""
    return {
        "phrase": [row.phrase for row in questions],
        "sentence": [row.sentence for row in questions],
        "context": [text[:start] + text[end:] for text, start, end in map(_in_sentence, questions)],
    }


def _stems(text: str) -> set[str]:
    return {word[:4] for word in re.findall(r"\w{3,}", text.lower())}


def text_features(checkpoint: Checkpoint, questions: Sequence[Question]) -> Features:
    encoder, rows = TextEncoder(checkpoint), len(questions)
    captions = [candidate.caption for row in questions for candidate in row.candidates]
    # A caption's first sentence names its subject, and the rest describes details.
    leads = [re.split(r"(?<=[.!?])\s", caption)[0] for caption in captions]
    words = [row.phrase.split() for row in questions]
    # Only the least and the greatest similarity to a word are used, so repeating one is harmless padding.
    width = max(map(len, words))
    padded = [word for own in words for word in own + own[:1] * (width - len(own))]
    overlap = [
        [len(_stems(row.phrase) & _stems(one.caption)) / max(1, len(_stems(row.phrase))) for one in row.candidates]
        for row in questions
    ]
    return {
        "caption": encoder.texts(captions).reshape(rows, CANDIDATES, -1),
        "lead": encoder.texts(leads).reshape(rows, CANDIDATES, -1),
        "words": encoder.texts(padded).reshape(rows, width, -1),
        "overlap": np.array(overlap),
        **{name: encoder.texts(texts) for name, texts in _queries(questions).items()},
    }


def usage_features(checkpoint: Checkpoint, questions: Sequence[Question]) -> Features:
    """How the sentence shifts the phrase's states from those in a neutral frame, and the states around it."""
    encoder, (before, after) = TextEncoder(checkpoint), _FRAME
    used, around = encoder.phrases([_in_sentence(row) for row in questions])
    framed = [(before + row.phrase + after, len(before), len(before + row.phrase)) for row in questions]
    return {"shift": used - encoder.phrases(framed)[0], "around": around}


def picture_features(checkpoint: Checkpoint, questions: Sequence[Question], files: Callable[[str], Path]) -> Features:
    """Zero for rows without pictures, which no cell of this kind trains on or ranks."""
    encoder = PictureEncoder(checkpoint)
    names = [candidate.picture for row in questions for candidate in row.candidates]
    found = encoder.pictures([files(name) for name in names if name])
    pictures = np.zeros((len(names), found.shape[1]), found.dtype)
    pictures[[name is not None for name in names]] = found
    return {
        "picture": pictures.reshape(len(questions), CANDIDATES, -1),
        **{f"picture {name}": encoder.texts(texts) for name, texts in _queries(questions).items()},
    }
