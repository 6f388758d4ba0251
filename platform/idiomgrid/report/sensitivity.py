"""How small a difference between two of its rows a board could show, and how many items another would need."""

import math
from dataclasses import dataclass
from itertools import islice, pairwise

from cachetools import LRUCache, cached

from idiomgrid.engine.scoring.power import POWER, Noise
from idiomgrid.report.board import Board
from idiomgrid.report.comparisons import rivals
from idiomgrid.report.pairs import row_families
from idiomgrid.report.rows import paired_totals

MOST_PAIRS = 9
"""The noise is that of the median among this many pairs of neighbours at the top of the board."""


@dataclass(frozen=True)
class Sensitivity:
    noise: Noise
    groups: int
    items: int
    pairs: int
    """In the board's largest family of tests."""
    widest: float
    """The largest difference that the metric allows."""

    def least_difference(self, pairs: int = 1) -> float | None:
        """None if the items are too few to show any."""
        difference = self.noise.least_difference(self.groups, pairs)
        return difference if difference < self.widest else None

    def items_needed(self, difference: float, pairs: int = 1) -> int | None:
        """In groups as large as the board's. None if the metric has no room for such a difference."""
        groups = self.noise.groups_needed(difference, pairs) if difference <= self.widest else None
        return groups and math.ceil(groups * self.items / self.groups)


@cached(LRUCache(64))
def sensitivity(board: Board) -> Sensitivity | None:
    """In the board's headline. None if no row may be compared in it, or its scores show nothing of their noise."""
    key, metric = board.headline, board.metrics[board.headline]
    merits = rivals(board, key)
    rows = sorted(merits, key=lambda row: -merits[row])
    own = paired_totals(key, rows[0], rows[0]) if rows else None
    if own is None or own[0].shape[1] < 2:
        return None
    neighbours = filter(None, (paired_totals(key, *pair) for pair in islice(pairwise(rows), MOST_PAIRS)))
    noises = [Noise.between(metric, *totals) for totals in neighbours if totals[0].shape[1] > 1]
    # Rows with the very same answers say nothing of how two different ones vary.
    noises = sorted((noise for noise in noises if noise.spread > 1e-9), key=lambda noise: noise.spread)
    noise = noises[len(noises) // 2] if noises else Noise.alone(metric, own[0])
    if noise.largest < 1e-9 and noise.spread < 1e-9:
        return None
    pairs = max(1, *(family.size for family in row_families(list(merits), merits.__getitem__)))
    low, high = metric.range
    widest = math.inf if low is None or high is None else high - low
    return Sensitivity(noise, own[0].shape[1], rows[0].scores[key].items, pairs, widest)


def sensitivity_note(board: Board) -> list[str]:
    """A sentence on the least difference that the board could show, or none."""
    found, metric = sensitivity(board), board.metrics[board.headline]
    if found is None:
        return []
    alone, corrected = found.least_difference(), found.least_difference(found.pairs)
    if alone is None:
        return [f"These items are too few to show any difference in {metric.label}."]
    least = f"{alone:.{metric.decimals}f}"
    said = f"The least difference in {metric.label} that these items would show ({POWER:.0%} power) is about {least}"
    correction = f"correction for {found.pairs:,} pairs"
    if found.pairs == 1:
        return [f"{said}."]
    if corrected is None:
        return [f"{said}; after {correction} they would show none."]
    least_corrected = f"{corrected:.{metric.decimals}f}"
    # The interval must exclude zero too, which on few items asks more than even the corrected test does.
    if least_corrected == least:
        return [f"{said}, with or without {correction}."]
    return [f"{said}, or {least_corrected} after {correction}."]
