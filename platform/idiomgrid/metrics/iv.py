"""Idiomatic Validation: the geometric mean of a literal, a visual and a meaning term, each in [0, 1]."""

from idiomgrid.metrics.overlap import sentence_bleu


def literal_term(literal: str, gold_literal: str) -> float:
    """λ, from the literal translation that the judge read."""
    return _clamp(sentence_bleu(literal, gold_literal) / 100)


def visual_term(cosine: float) -> float:
    """δ, from the cosine between the encodings of picture and idiom."""
    return _clamp((cosine + 1) / 2)


def meaning_term(bertscore: float) -> float:
    """ρ, from the BERTScore of the meaning that the judge read against the gold meaning."""
    return _clamp(bertscore)


def combine(literal: float, visual: float, meaning: float) -> float:
    return (literal * visual * meaning) ** (1 / 3)


def _clamp(value: float) -> float:
    return min(max(value, 0.0), 1.0)
