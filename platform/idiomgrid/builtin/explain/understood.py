"""`understood`, the headline of `explain`: does an answer give the idiom's meaning? And its lenient kin."""

from dataclasses import dataclass

from idiomgrid import Answers, Metric, MetricRequest, Needs, Statistics, metric


@metric(
    "same_meaning",
    label="Same meaning",
    meaning="The share of answers in which a judge finds the idiom's meaning, even as one of several guesses.",
    field="mentioned",
    version=2,
)
@metric("understood", label="Understood")
@dataclass(frozen=True, kw_only=True)
class Understood(Metric):
    """The share of answers in which a judge finds the idiom's meaning, and not its literal reading or a guess.

    Any of an item's gold meanings will do. A failed verdict is missing; an empty prediction scores 0.
    """

    field: str = "same"
    """Of the meaning judge's verdict."""
    reads: tuple[str, ...] = ("meaning",)
    judged: bool = True
    optional: bool = True
    strict_floor: bool = True

    def plan(self, request: MetricRequest) -> Needs:
        return Needs(inputs={"verdicts": request.verdicts("meaning")})

    def statistics(self, answers: Answers) -> list[Statistics]:
        found = [row[self.field] for row in answers.table("verdicts")]
        return [None if is_right is None else [float(is_right)] for is_right in found]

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
