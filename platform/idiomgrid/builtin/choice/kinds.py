"""What kind of option a model picks, in a set that labels its options in a column `option_kinds`."""

from collections import defaultdict
from collections.abc import Sequence

from idiomgrid import Answers, Baseline, Metric, MetricRequest, Needs, Statistics, Unavailable, metric
from idiomgrid.builtin.choice.questions import Question
from idiomgrid.builtin.choice.trials import Picks

LITERAL = "literal"


def _has_literal(question: Question) -> bool:
    return LITERAL in (question.option_kinds or ())


@metric("literal_share", label="Literal share", higher_is_better=False, reads=("option_kinds",), textual=False)
class LiteralShare(Metric):
    """The share of picks that are the idiom's own literal translation.

    It is set against chance alone, and takes none of the task's other floors, which `textual` would bring. Any rule
    that shuns short options gets a share of 0 with no idea of the meaning, so the least of them would say nothing.
    """

    def plan(self, request: MetricRequest) -> Needs:
        if not any(map(_has_literal, request.records)):
            raise Unavailable(f"no option is of the kind {LITERAL!r}")
        return Needs()

    def statistics(self, answers: Answers) -> list[Statistics]:
        statistics: list[Statistics] = []
        for question, picked in zip(answers.records, answers.predictions, strict=True):
            if _has_literal(question):
                options = zip(question.options, question.option_kinds, strict=True)
                statistics.append([float((picked, LITERAL) in options)])
            else:
                statistics.append([])
        return statistics

    def baselines(self, answers: Answers) -> dict[str, Baseline]:
        expected: list[Statistics] = []
        for question in answers.records:
            kinds = question.option_kinds
            expected.append([kinds.count(LITERAL) / len(kinds)] if _has_literal(question) else [])
        return {"chance": Baseline.chance(expected)}

    def signature(self, answers: Answers) -> str:
        return "mean"


def shares_by_kind(questions: Sequence[Question], picks: Picks) -> dict[str, float]:
    """Each kind's share of the picks. Every labelled question weighs the same, and a tie is of no kind."""
    labelled = [(one.option_kinds, own) for one, own in zip(questions, picks, strict=True) if one.option_kinds]
    shares: dict[str, float] = defaultdict(float)
    for kinds, own in labelled:
        for index, kind in enumerate(kinds):
            shares[kind] += own.count(index) / len(own) / len(labelled)
    return dict(sorted(shares.items()))


def notes_on_kinds(label: str, questions: Sequence[Question], picks: Picks) -> list[str]:
    """One note for the metric with this label, or none if no option has a kind."""
    listed = ", ".join(f"{kind} {share:.3f}" for kind, share in shares_by_kind(questions, picks).items())
    return [f"the picks of {label}, by kind of option: {listed}"] if listed else []
