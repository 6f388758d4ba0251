"""`understood`, the headline of `explain`: does an answer give the idiom's meaning?"""

from idiomgrid import Answers, Metric, MetricRequest, Needs, Statistics, metric


@metric("understood", label="Understood", reads=("meaning",), judged=True, optional=True, strict_floor=True)
class Understood(Metric):
    """The share of answers in which a judge finds the idiom's meaning, and not its literal reading or a guess.

    Any of an item's gold meanings will do. A failed verdict is missing; an empty prediction scores 0.
    """

    def plan(self, request: MetricRequest) -> Needs:
        return Needs(inputs={"verdicts": request.verdicts("meaning")})

    def statistics(self, answers: Answers) -> list[Statistics]:
        return [None if row["same"] is None else [float(row["same"])] for row in answers.table("verdicts")]

    def signature(self, answers: Answers) -> str:
        return f"any reference|{answers.meta('verdicts')['signature']}"

    def shown(self, answers: Answers) -> list[str | None]:
        lines: list[str | None] = []
        for row in answers.table("verdicts"):
            if row["error"]:
                lines.append(f"The meaning verdict failed: {row['error']}")
            else:
                outcome = "Understood" if row["same"] else "Not understood"
                lines.append(f"{outcome}: {row['reason']}" if row["reason"] else outcome)
        return lines
