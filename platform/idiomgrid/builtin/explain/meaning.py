"""`same_meaning`: does a judge find that an answer says what the gold meaning says?"""

from idiomgrid.api.metrics.answers import Answers
from idiomgrid.api.metrics.base import Metric, MetricRequest, Needs, Statistics
from idiomgrid.api.metrics.registry import metric

SAME = "The same meaning: its score for sameness is {:.2f}"
NOT_SAME = "Not the same meaning: its score for sameness, {:.2f}, is below the judge's threshold"


@metric("same_meaning", label="Same meaning", reads=("meaning",), judged=True, optional=True)
class SameMeaning(Metric):
    """The share of answers that a judge finds to say what the gold meaning says.

    Any of an item's gold meanings will do. A failed verdict is missing; an empty prediction scores 0.
    """

    def plan(self, request: MetricRequest) -> Needs:
        return Needs(inputs={"verdicts": request.verdicts("meaning")})

    def statistics(self, answers: Answers) -> list[Statistics]:
        return [None if row["same"] is None else [float(row["same"])] for row in answers.table("verdicts")]

    def signature(self, answers: Answers) -> str:
        return f"any reference|{answers.meta('verdicts')['signature']}"

    def shown(self, answers: Answers) -> list[str | None]:
        return [
            f"The meaning verdict failed: {row['error']}"
            if row["error"]
            else (SAME if row["same"] else NOT_SAME).format(row["score"])
            for row in answers.table("verdicts")
        ]
