"""Agreement among raters."""

from collections.abc import Iterable, Sequence

import numpy as np


def krippendorff_alpha(units: Iterable[Sequence[float]]) -> float | None:
    """For an interval scale, from each unit's ratings. None if no unit was rated twice, or all ratings are the same."""
    shared = [ratings for ratings in units if len(ratings) > 1]
    values = [value for ratings in shared for value in ratings]
    if len(set(values)) < 2:
        return None
    within = sum(len(ratings) * np.var(ratings, ddof=1) for ratings in shared) / len(values)
    return float(1 - within / np.var(values, ddof=1))
