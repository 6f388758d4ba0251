"""Per-item statistics of ROUGE, BLEU and chrF, from the reference libraries with our word boundaries."""

import unicodedata
from collections.abc import Sequence
from types import SimpleNamespace

from sacrebleu.metrics import BLEU, CHRF

from idiomgrid.metrics import words
from idiomgrid.metrics.base import Statistics

Columns = dict[str, list[Statistics]]

ROUGE_KEYS = ("rouge1", "rouge2", "rougeL", "rougeLsum")
SIGNATURES = {
    **dict.fromkeys(ROUGE_KEYS, f"F-measure|case:no|stem:no|{words.SIGNATURE}"),
    **dict.fromkeys(("bleu1", "bleu2", "bleu3"), f"precision|case:mixed|tok:13a|{words.SIGNATURE}"),
    "bleu": f"corpus|case:mixed|smooth:exp|tok:13a|{words.SIGNATURE}",
    "chrf": "corpus|case:mixed|characters:6|words:0|beta:2",
}


def statistics(predictions: Sequence[str], golds: Sequence[str], keys: Sequence[str]) -> Columns:
    """The columns for those of the keys that are overlap metrics."""
    pairs = list(zip(predictions, golds, strict=True))
    columns: Columns = {}
    for prefix, compute in {"rouge": _rouge, "bleu": _bleu, "chrf": _chrf}.items():
        if any(key.startswith(prefix) for key in keys):
            columns |= compute(pairs)
    return {key: column for key, column in columns.items() if key in keys}


def sentence_bleu(prediction: str, gold: str) -> float:
    return BLEU(effective_order=True).sentence_score(words.spaced(prediction), [words.spaced(gold)]).score


def _rouge(pairs: list[tuple[str, str]]) -> Columns:
    from rouge_score.rouge_scorer import RougeScorer  # Takes seconds, as it imports NLTK.

    scorer = RougeScorer(ROUGE_KEYS, tokenizer=SimpleNamespace(tokenize=words.words))
    scores = [scorer.score(gold, prediction) for prediction, gold in pairs]
    return {key: [[float(score[key].fmeasure)] for score in scores] for key in ROUGE_KEYS}


def _bleu(pairs: list[tuple[str, str]]) -> Columns:
    scorer = BLEU(effective_order=True)
    scores = [scorer.sentence_score(words.spaced(prediction), [words.spaced(gold)]) for prediction, gold in pairs]
    columns: Columns = {"bleu": [[s.sys_len, s.ref_len, *s.counts, *s.totals] for s in scores]}
    for order in range(3):
        columns[f"bleu{order + 1}"] = [[score.counts[order], score.totals[order]] for score in scores]
    return columns


def _chrf(pairs: list[tuple[str, str]]) -> Columns:
    predictions, golds = ([unicodedata.normalize("NFC", text) for text in side] for side in zip(*pairs, strict=True))
    # sacrebleu's own significance tests get per-item statistics this way; it has no public one for chrF.
    return {"chrf": CHRF()._extract_corpus_statistics(predictions, [golds])}
