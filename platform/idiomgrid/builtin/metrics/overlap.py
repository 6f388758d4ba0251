"""ROUGE, BLEU and chrF, from the reference libraries with our word boundaries.

The libraries are imported in the work: they take seconds, and planning needs none of them.
"""

from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from idiomgrid import Answers, Metric, Statistics, metric
from idiomgrid.text import canonical, spaced, words

ROUGE_KINDS = ("rouge1", "rouge2", "rougeL", "rougeLsum")
_ROUGE = "ROUGE: the mean F-measure of the overlap with the gold text, by"
_PRECISION = "The percentage of the answers' {}-grams that are in the gold text."
BLEU_SIGNATURE = f"case:mixed|smooth:exp|tok:13a|{Answers.word_boundaries}|{Answers.spelling}"


def sentence_bleu(prediction: str, gold: str) -> float:
    return _bleu_scorer().sentence_score(spaced(canonical(prediction)), [spaced(canonical(gold))]).score


def _bleu_scorer() -> Any:
    from sacrebleu.metrics import BLEU

    return BLEU(effective_order=True)


def _rouge(answers: Answers) -> list[tuple[float, ...]]:
    from rouge_score.rouge_scorer import RougeScorer

    scorer = RougeScorer(list(ROUGE_KINDS), tokenizer=SimpleNamespace(tokenize=words))
    scores = map(scorer.score_multi, answers.references, answers.texts)
    return [tuple(float(score[kind].fmeasure) for kind in ROUGE_KINDS) for score in scores]


def _bleu(answers: Answers) -> list[Any]:
    """sacrebleu's result for each answer, with its matched and predicted n-grams."""
    scorer = _bleu_scorer()
    pairs = zip(answers.texts, answers.references, strict=True)
    return [scorer.sentence_score(spaced(text), list(map(spaced, golds))) for text, golds in pairs]


@metric("rougeLsum", label="R-Lsum", kind="rougeLsum", meaning=f"{_ROUGE} the longest common subsequence of each line.")
@metric("rougeL", label="R-L", kind="rougeL", meaning=f"{_ROUGE} the longest common subsequence of words.", leads=True)
@metric("rouge2", label="R-2", kind="rouge2", meaning=f"{_ROUGE} pairs of words.")
@metric("rouge1", label="R-1", kind="rouge1", meaning=f"{_ROUGE} words.")
@dataclass(frozen=True, kw_only=True)
class Rouge(Metric):
    kind: str
    reads: tuple[str, ...] = ("description",)
    libraries: tuple[str, ...] = ("rouge-score", "pythainlp")
    citation: str | None = "Lin (2004), ROUGE: A Package for Automatic Evaluation of Summaries"
    version: int = 2

    def statistics(self, answers: Answers) -> list[Statistics]:
        place = ROUGE_KINDS.index(self.kind)
        return [[scores[place]] for scores in answers.once(_rouge)]

    def signature(self, answers: Answers) -> str:
        return f"F-measure|case:no|stem:no|references:best|{Answers.word_boundaries}|{Answers.spelling}"


@metric("bleu", label="BLEU", aggregator="bleu")
@metric("bleu3", label="B-3", aggregator="precision", order=3, meaning=_PRECISION.format(3))
@metric("bleu2", label="B-2", aggregator="precision", order=2, meaning=_PRECISION.format(2))
@metric("bleu1", label="B-1", aggregator="precision", order=1, meaning=_PRECISION.format(1))
@dataclass(frozen=True, kw_only=True)
class Bleu(Metric):
    """The precision of word n-grams up to four, with a penalty for brevity."""

    order: int | None = None
    """For the precision of that order alone."""
    reads: tuple[str, ...] = ("description",)
    libraries: tuple[str, ...] = ("sacrebleu", "pythainlp")
    citation: str | None = "Papineni et al. (2002), BLEU: a Method for Automatic Evaluation of Machine Translation"
    range: tuple[float | None, float | None] = (0.0, 100.0)
    decimals: int = 1
    version: int = 2

    def statistics(self, answers: Answers) -> list[Statistics]:
        if self.order is None:
            return [[score.sys_len, score.ref_len, *score.counts, *score.totals] for score in answers.once(_bleu)]
        return [[score.counts[self.order - 1], score.totals[self.order - 1]] for score in answers.once(_bleu)]

    def signature(self, answers: Answers) -> str:
        return f"precision|{BLEU_SIGNATURE.replace('smooth:exp|', '')}" if self.order else f"corpus|{BLEU_SIGNATURE}"


@metric("chrf", label="chrF", range=(0.0, 100.0), aggregator="chrf", decimals=1, version=2)
class Chrf(Metric):
    """The F-score of character n-grams against the gold text."""

    citation = "Popović (2015), chrF: character n-gram F-score for automatic MT evaluation"
    reads = ("description",)
    libraries = ("sacrebleu",)

    def statistics(self, answers: Answers) -> list[Statistics]:
        from sacrebleu.metrics import CHRF

        # sacrebleu's own significance tests get per-item statistics this way; it has no public one for chrF.
        counted = CHRF()._extract_corpus_statistics
        pairs = zip(answers.texts, answers.references, strict=True)
        return [counted([text], [[gold] for gold in golds])[0] for text, golds in pairs]

    def signature(self, answers: Answers) -> str:
        return f"corpus|case:mixed|characters:6|words:0|beta:2|references:best|{Answers.spelling}"
