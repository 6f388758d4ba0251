"""The metrics of a choice that count the picks in another way than accuracy does."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from idiomgrid import (
    MetricRequest,
    Needs,
    Statistics,
    Unavailable,
    metric,
)
from idiomgrid.builtin.choice import floors
from idiomgrid.builtin.choice.accuracy import Accuracy
from idiomgrid.builtin.choice.picked import Picked, unasked
from idiomgrid.builtin.choice.protocol import ChoiceProtocol
from idiomgrid.builtin.choice.questions import Question
from idiomgrid.builtin.choice.trials import (
    Picks,
    less_prior,
)

NAMES = (
    "choice/accuracy",
    "accuracy_norm",
    "accuracy_mean",
    "circular_accuracy",
    "pair_accuracy",
    "choice/macro_f1",
    "literal_share",
)


@metric("circular_accuracy", label="Circular accuracy")
class CircularAccuracy(Accuracy):
    """The share of items that are right in every rotation of their lettered options."""

    def plan(self, request: MetricRequest) -> Needs:
        rotates = request.model and ChoiceProtocol.of(request.model.protocol).rotates
        # The order of the options cannot reach an encoder, and is unknown for outside predictions.
        if not rotates and request.key != request.scoring.headline:
            raise Unavailable("it needs a prompt that shows the options; see choice.format")
        return super().plan(request)

    def scored(self, results: Sequence[Picked]) -> list[Statistics]:
        return [[float(np.mean([all(wording.right) for wording in result.by_wording()]))] for result in results]


@metric("pair_accuracy", label="Pair accuracy", reads=("pair",))
class PairAccuracy(Accuracy):
    """The share of pairs of which both items are right, as in accuracy.

    Each item of a pair carries the pair's score. Items without a twin are not scored.
    """

    def plan(self, request: MetricRequest) -> Needs:
        if not _pairs(request.records):
            raise Unavailable("no two evaluated rows have the same value in a column 'pair'")
        return super().plan(request)

    def scored(self, results: Sequence[Picked]) -> list[Statistics]:
        statistics: list[Statistics] = [[] for _ in results]
        for pair in _pairs([result.question for result in results]):
            wordings = zip(*(results[index].by_wording() for index in pair), strict=True)
            score = float(np.mean([_all_right(twins) for twins in wordings]))
            for index in pair:
                statistics[index] = [score]
        return statistics

    def scored_floor(self, questions: Sequence[Question], picks: Picks) -> list[Statistics]:
        results = unasked(questions, picks)
        statistics: list[Statistics] = [[] for _ in questions]
        for pair in _pairs(questions):
            score = float(np.prod([np.mean(results[index].right) for index in pair]))
            for index in pair:
                statistics[index] = [score]
        return statistics


def _pairs(questions: Sequence[Question]) -> list[list[int]]:
    """The indices of the questions in each pair."""
    members = defaultdict(list)
    for index, question in enumerate(questions):
        if question.pair:
            members[question.language, question.pair].append(index)
    return [pair for pair in members.values() if len(pair) > 1]


def _all_right(twins: Sequence[Picked]) -> float:
    """Twins are compared where they showed their options in the same order or, failing that, in every two orders."""
    right_by_order = []
    for twin in twins:
        names = range(len(twin.question.options)) if twin.in_both_orders else twin.question.options
        shown = [tuple(names[index] for index in trial.order) for trial in twin.trials]
        right_by_order.append(dict(zip(shown, twin.right, strict=True)))
    orders = right_by_order[0].keys()
    if all(own.keys() == orders for own in right_by_order):
        return float(np.mean([all(own[order] for own in right_by_order) for order in orders]))
    return float(np.prod([np.mean(twin.right) for twin in twins]))


@metric(
    "macro_f1_pmi",
    label="Macro-F1 (PMI)",
    meaning="Macro-F1 of the picks that accuracy_pmi makes.",
    aggregator="macro_f1",
    rule=less_prior,
    reads=("options",),
)
@metric("choice/macro_f1", label="Macro-F1", aggregator="macro_f1")
class MacroF1(Accuracy):
    """The mean of the options' F1, where they are labels."""

    def plan(self, request: MetricRequest) -> Needs:
        if not floors.are_labels(request.records):
            raise Unavailable("it needs the same options in every row")
        return super().plan(request)

    def scored(self, results: Sequence[Picked]) -> list[Statistics]:
        labels = np.array(sorted(set(results[0].question.options)))
        statistics: list[Statistics] = []
        for result in results:
            is_gold = labels == result.question.description
            counts = []
            for pick, right in zip(result.picks, result.right, strict=True):
                is_picked = labels == ("" if pick is None else result.question.options[pick])
                hits, occurrences = is_gold & right, is_gold.astype(int) + is_picked
                counts.append(np.concatenate([hits, occurrences]))
            statistics.append(np.mean(counts, axis=0).tolist())
        return statistics

    def scored_floor(self, questions: Sequence[Question], picks: Picks) -> list[Statistics]:
        return self.scored(unasked(questions, picks))
