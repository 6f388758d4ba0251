"""What `match` and `recognition` share: an item scores the share of its decoys that it beats."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from idiomgrid import Answers, Metric, MetricRequest, Unavailable
from idiomgrid.builtin.explain.decoys import Decoys, any_decoy

DECOY_SIGNATURE = "decoys:language,form,fold"
_DECOY = "another evaluated idiom of the same language, grammatical form and fold"
_REMEDY = "data.cross_validation evaluates every row"


def share_beaten(own: float, decoys: ArrayLike, tolerance: float) -> float:
    """Ties count half. Values within the tolerance differ by rounding alone, and are tied."""
    lead = own - np.asarray(decoys, dtype=np.float64)
    return float(np.where(np.abs(lead) <= tolerance, 0.5, lead > 0).mean())


def decoys_of(answers: Answers) -> Decoys:
    return Decoys(answers.records)


@dataclass(frozen=True, kw_only=True)
class AgainstDecoys(Metric):
    reads: tuple[str, ...] = ("idiom", "meanings")

    def require_decoys(self, request: MetricRequest) -> None:
        if not any_decoy(request.records):
            raise Unavailable(f"no item has a decoy, which is {_DECOY}; evaluate more rows")

    def notes(self, answers: Answers) -> list[str]:
        lacking = answers.once(decoys_of).few(1).count([])
        if not lacking:
            return []
        remedy = f"; {_REMEDY}" if answers.records[0].fold is None else ""
        return [f"{lacking} of {len(answers.records)} items have no decoy, which is {_DECOY}{remedy}"]
