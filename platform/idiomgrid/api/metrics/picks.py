"""In a task with options, every metric scores the same picks: those of the metric that orders the board.

An item may be asked several times, in each rotation and wording. A metric that knows nothing of this is given one
picked option's text at a time, and the item gets the mean.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from idiomgrid.api.metrics.answers import Answers
from idiomgrid.api.metrics.base import Metric, Statistics

Picks = Sequence[Sequence[int | None]]
"""For each item and each time that it was asked, an index into its `options`. None: a tie, or an unread reply."""


@dataclass(frozen=True)
class FloorPicks:
    """The picks of a system that does not see the whole item."""

    meaning: str
    picks: Picks
    is_fixed_rule: bool = False
    """It always picks by one rule of thumb, such as the longest option."""


class PickingMetric(Metric):
    """A metric with a rule of its own for which of a record's `options` a model has picked."""

    def picks(self, answers: Answers) -> Picks:
        """What the model picked. Raises Unavailable if the answers lack what the rule reads."""
        raise NotImplementedError

    def floor_picks(self, answers: Answers) -> Mapping[str, FloorPicks]:
        """What each of the task's floors picked, by the floor's name."""
        raise NotImplementedError


def mean_over_picks(
    measure: Callable[[Answers], Sequence[Statistics]], answers: Answers, picks: Picks
) -> list[Statistics]:
    """Each item's mean statistics over its picks. Where nothing was picked, the prediction is an empty text."""
    each_item: list[list[Statistics]] = [[] for _ in picks]
    for turn in range(max(map(len, picks))):
        rows = []
        for record, row, own in zip(answers.records, answers.rows, picks, strict=True):
            # A metric scores all records at once, so one that has no more picks repeats its last.
            pick = own[min(turn, len(own) - 1)]
            rows.append({**row, "prediction": "" if pick is None else record.options[pick]})
        statistics = measure(replace(answers, rows=rows, _made={}))
        for found, numbers, own in zip(each_item, statistics, picks, strict=True):
            if turn < len(own):
                found.append(numbers)
    return [_mean(found) for found in each_item]


def _mean(statistics: Sequence[Statistics]) -> Statistics:
    if None in statistics:
        return None
    scored = [numbers for numbers in statistics if numbers]
    return np.mean(scored, axis=0).tolist() if scored else []
