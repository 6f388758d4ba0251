"""IDIO-TONE, and how far a tone judge can be trusted."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from itertools import combinations
from statistics import fmean

import numpy as np

from idiomgrid import Answers, Baseline, Calibration, Metric, MetricRequest, Needs, Statistics, metric
from idiomgrid.builtin.explain.iv import HYBRID_MOE_PAPER
from idiomgrid.builtin.explain.records import TONES

Tones = Collection[str]


def set_f1(predicted: Tones, gold: Tones) -> float:
    """Two empty sets agree, and score 1."""
    size = len(set(predicted)) + len(set(gold))
    return 2 * len(set(predicted) & set(gold)) / size if size else 1.0


def calibrate(verdicts: Sequence[Tones | None], golds: Sequence[Tones]) -> Calibration:
    """The floor is over all items, as on the board. A judge must beat the best constant on those that it read."""
    pairs = [(verdict, gold) for verdict, gold in zip(verdicts, golds, strict=True) if verdict is not None]
    constant, floor = best_constant(golds)
    ceiling = fmean(set_f1(*pair) for pair in pairs) if pairs else None
    return Calibration(
        judge="tone",
        items=len(golds),
        coverage=len(pairs) / len(golds),
        floor=floor,
        constant=list(constant),
        ceiling=ceiling,
        kappa=_kappa(pairs) if pairs else None,
        reliable=ceiling is not None and ceiling > best_constant([gold for _, gold in pairs])[1] + 1e-9,
    )


def best_constant(golds: Sequence[Tones]) -> tuple[Tones, float]:
    counts = Counter(frozenset(gold) for gold in golds)
    answers = (answer for size in range(len(TONES) + 1) for answer in combinations(TONES, size))
    scores = {answer: sum(n * set_f1(answer, gold) for gold, n in counts.items()) / len(golds) for answer in answers}
    return max(scores.items(), key=lambda entry: entry[1])


def _kappa(pairs: Sequence[tuple[Tones, Tones]]) -> float | None:
    """Cohen's kappa of each tone's presence, averaged over the tones for which it is defined.

    Taken tone by tone, so that a constant answer gets 0 however common its tones are.
    """
    judged, gold = np.array([[[tone in tones for tone in TONES] for tones in pair] for pair in pairs]).swapaxes(0, 1)
    chance = judged.mean(0) * gold.mean(0) + (1 - judged.mean(0)) * (1 - gold.mean(0))
    is_defined = chance < 1
    kappas = ((judged == gold).mean(0) - chance)[is_defined] / (1 - chance[is_defined])
    return float(kappas.mean()) if kappas.size else None


@metric("idio_tone", label="IDIO-TONE", citation=HYBRID_MOE_PAPER, reads=("tones",), judged=True, on_gold=True)
class IdioTone(Metric):
    """The mean set F1 of the tones that a judge reads in the answer, against the gold tones.

    A failed verdict is missing; an empty prediction scores 0.
    """

    def plan(self, request: MetricRequest) -> Needs:
        return Needs(inputs={"verdicts": request.verdicts("tone")})

    def statistics(self, answers: Answers) -> list[Statistics]:
        def score(gold: Tones | None, text: str, read: Tones | None) -> Statistics:
            if gold is None:
                return []
            if not text.strip():
                return [0.0]
            return None if read is None else [set_f1(read, gold)]

        read = [row["tones"] for row in answers.table("verdicts")]
        return list(map(score, [idiom.tones for idiom in answers.records], answers.predictions, read))

    def signature(self, answers: Answers) -> str:
        return f"set F1|{answers.meta('verdicts')['signature']}"

    def baselines(self, answers: Answers) -> Mapping[str, Baseline]:
        golds = [idiom.tones for idiom in answers.records]

        def saying(tones: Sequence[Tones]) -> list[Statistics]:
            return [[] if gold is None else [set_f1(said, gold)] for said, gold in zip(tones, golds, strict=True)]

        trained = answers.chosen_on_train("tones", lambda golds: best_constant(golds)[0])
        best = [best_constant([gold for gold in golds if gold is not None])[0]] * len(golds)
        return {
            "majority": Baseline.majority(saying(trained)),
            "best_constant": Baseline("the set of tones that scores best on the evaluated items", True, saying(best)),
        }

    def shown(self, answers: Answers) -> list[str | None]:
        return [
            f"The tone verdict failed: {row['error']}"
            if row["error"]
            else f"Tones: {', '.join(row['tones']) or 'none'}"
            for row in answers.table("verdicts")
        ]

    def calibration(self, gold: Answers) -> Calibration:
        pairs = zip(gold.table("verdicts"), gold.records, strict=True)
        read, golds = zip(
            *((row["tones"], idiom.tones) for row, idiom in pairs if idiom.tones is not None), strict=True
        )
        return calibrate(read, golds)
