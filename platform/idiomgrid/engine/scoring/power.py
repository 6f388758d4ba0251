"""The least difference between two systems that a test set would show, and the size of one that would show another."""

from bisect import bisect_left
from dataclasses import dataclass

import numpy as np
from scipy import special

from idiomgrid.api.metrics.aggregators import Array
from idiomgrid.api.metrics.base import Description
from idiomgrid.engine.scoring.significance import ALPHA, group_gaps, group_scores, smallest_p

POWER = 0.8
"""A test set shows a difference if this share of the sets like it would."""
MOST_GROUPS = 10**12


@dataclass(frozen=True)
class Noise:
    """How much the gap between two systems varies from one group of items to the next."""

    spread: float
    """Its standard deviation."""
    largest: float
    """The gap in each of the two groups that a difference's interval adds."""
    yes_or_no: bool
    """Each group is won, lost or drawn."""

    @classmethod
    def between(cls, metric: Description, first: Array, second: Array) -> "Noise":
        """Of two systems, from their totals by group."""
        *gaps, largest, _ = group_gaps(metric, first, second)
        return cls(float(np.std(gaps, ddof=1)), float(largest), _are_yes_or_no(metric, first, second))

    @classmethod
    def alone(cls, metric: Description, totals: Array) -> "Noise":
        """Against a rival with the same scores on other items. Real rivals find the same items hard, and vary less."""
        spread = np.sqrt(2) * group_scores(metric, totals).std(ddof=1)
        largest = group_gaps(metric, totals, totals[:, ::-1])[-2]
        return cls(float(spread), float(largest), _are_yes_or_no(metric, totals))

    def least_difference(self, groups: int, pairs: int = 1) -> float:
        """What the paired test and the interval would both show, with Holm's correction for this many pairs.

        Infinite where the groups are too few to show any difference.
        """
        level = ALPHA / pairs
        if smallest_p(groups) >= level:
            return np.inf
        difference = 0.0
        # A difference in yes-or-no scores needs as many items on which the systems disagree, and those add noise.
        for _ in range(20 if self.yes_or_no else 1):
            variance = max(self.spread**2, difference * (1 - difference))
            error = np.sqrt(variance / groups)
            # The test on counts moves in whole items, which costs it about half of one.
            by_test = special.stdtrit(groups - 1, 1 - level / 2) * error + 0.5 * self.yes_or_no / groups
            added_error = np.sqrt((groups * variance + 2 * self.largest**2) / (groups + 2) / (groups + 1))
            by_interval = special.stdtrit(groups + 1, 1 - ALPHA / 2) * added_error * (groups + 2) / groups
            difference = float(max(by_test, by_interval) + special.ndtri(POWER) * error)
        return difference

    def groups_needed(self, difference: float, pairs: int = 1) -> int | None:
        """The fewest groups that would show this difference. None if no test set could have so many."""
        sizes = range(MOST_GROUPS)
        needed = bisect_left(sizes, True, lo=2, key=lambda groups: self.least_difference(groups, pairs) <= difference)
        return needed if needed in sizes else None


def _are_yes_or_no(metric: Description, *systems: Array) -> bool:
    return all(np.isin(group_scores(metric, totals).round(6), (0, 1)).all() for totals in systems)
