"""Which metrics a data set and its judges can support."""

from collections.abc import Mapping, Sequence

from idiomgrid.data.records import Claim, Idiom
from idiomgrid.errors import InputError, suggest
from idiomgrid.spec.scoring import Scoring

TEXT_KEYS = ("rouge1", "rouge2", "rougeL", "rougeLsum", "bleu1", "bleu2", "bleu3", "bleu", "chrf", "bertscore")
LABEL_KEYS = ("accuracy", "macro_f1")
JUDGE_OF = {"iv": "iv", "iv_literal": "iv", "iv_visual": "iv", "iv_meaning": "iv", "idio_tone": "tone"}

_FIELD_NAMES = {"tones": "tones", "literal": "a literal translation", "image": "a picture"}


def choose_metrics(
    records: Sequence[Idiom | Claim], scoring: Scoring, absent_judges: Mapping[str, str]
) -> tuple[tuple[str, ...], dict[str, str]]:
    """The keys to score, and the reason for each wanted key that is left out."""
    if not records:
        raise InputError("there is nothing to score: the evaluated split has no rows")
    known = (*TEXT_KEYS, *JUDGE_OF) if isinstance(records[0], Idiom) else (*LABEL_KEYS, *TEXT_KEYS)
    wanted = scoring.metrics or known
    if unknown := [key for key in wanted if key not in known]:
        raise InputError(*(f"this task has no metric {key!r}; {suggest(key, known)}" for key in unknown))
    omitted = {}
    for key in filter(JUDGE_OF.__contains__, wanted):
        fields = _needed_fields(key, scoring)
        if not any(all(getattr(record, field) is not None for field in fields) for record in records):
            omitted[key] = f"no evaluated item has {' and '.join(_FIELD_NAMES[field] for field in fields)}"
        elif JUDGE_OF[key] in absent_judges:
            omitted[key] = absent_judges[JUDGE_OF[key]]
    keys = tuple(key for key in known if key in wanted and key not in omitted)
    if not keys:
        raise InputError(*(f"{key} cannot be scored: {reason}" for key, reason in omitted.items()))
    return keys, omitted


def _needed_fields(key: str, scoring: Scoring) -> tuple[str, ...]:
    return {
        "idio_tone": ("tones",),
        "iv": ("image", "literal"),
        "iv_literal": ("literal",),
        "iv_visual": ("image", "literal") if scoring.clip.english_only else ("image",),
        "iv_meaning": (),
    }[key]
