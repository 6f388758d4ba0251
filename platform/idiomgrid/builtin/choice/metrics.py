"""The metrics of a choice, and their baselines."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from idiomgrid.builtin.choice.answers import Written, named_options
from idiomgrid.builtin.choice.encoders import EncoderPlan
from idiomgrid.builtin.choice.picks import (
    Pick,
    Row,
    Rule,
    by_character,
    by_token,
    described,
    is_right,
    orders_of,
    picks_of,
    summed,
)
from idiomgrid.builtin.choice.questions import Question
from idiomgrid.builtin.choice.replies import read_option
from idiomgrid.data.problems import Problems
from idiomgrid.data.replies import without_reasoning
from idiomgrid.scoring.answers import Answers
from idiomgrid.scoring.base import Baseline, Metric, Needs, Request, Statistics, Unavailable
from idiomgrid.scoring.registry import metric
from idiomgrid.spec.benchmark import OUTSIDE
from idiomgrid.tasks.base import TASKS

NAMES = ("choice/accuracy", "accuracy_norm", "accuracy_mean", "pair_accuracy", "choice/macro_f1")
Picks = Sequence[Sequence[Pick]]
"""For each question, a pick for each time that it was asked."""
COLLAPSED_SHARE = 0.95


@metric(
    "accuracy_mean",
    label="Accuracy (mean)",
    meaning="The share of items whose right option gives the whole text the highest log-probability per token.",
    rule=by_token,
)
@metric(
    "accuracy_norm",
    label="Accuracy (norm)",
    meaning="The share of items whose right option has the highest log-probability per character.",
    rule=by_character,
)
@metric("choice/accuracy", label="Accuracy", leads=True)
@dataclass(frozen=True, kw_only=True)
class Accuracy(Metric):
    """The share of items whose right option has the highest summed log-probability or score, or is the one named."""

    rule: Rule = summed
    textual: bool = False
    read_option = staticmethod(read_option)  # store/migrate.py reads old replies with it.

    def plan(self, request: Request) -> Needs:
        cell, plan = request.cell, None
        if cell and cell.variant != OUTSIDE:
            plan = cast(Any, TASKS[cell.settings.task]).plan(cell, request.data, request.dataset)
        likely = plan and plan.abilities.likelihoods and not plan.method.overrides("answer")
        # A row with only one way to pick keeps its place on a board that another way orders.
        if not likely and self.rule is not summed and request.key != request.scoring.headline:
            raise Unavailable("it needs the options' likelihoods")
        trained_encoder = isinstance(plan, EncoderPlan) and plan.method.trains
        if not (plan and (likely or trained_encoder)):
            return Needs(request.data_settings.first_option)
        work = f"{__package__}.{'likelihoods' if likely else 'encoders'}:predict"
        blind = {"options": plan.on_model("options only", work, kind="score")}
        return Needs(inputs={} if request.scoring.baselines == "none" else blind)

    def statistics(self, answers: Answers) -> list[Statistics]:
        return self._counted(answers.records, picks) if (picks := self._picks(answers)) else [[]] * len(answers.records)

    def signature(self, answers: Answers) -> str:
        how = "highest" if self.rule is summed else f"likelihood:{self.rule.__name__}"
        return f"{'letter:both orders' if 'replies' in answers.rows[0] else how}|ties:wrong"

    def baselines(self, answers: Answers) -> Mapping[str, Baseline]:
        questions = answers.records
        commonest = "Always the commonest answer of the train rows or, without any, of the evaluated rows."
        found = {
            "chance": Baseline("An option at random: the expected score.", True, self._by_chance(questions)),
            "majority": Baseline(commonest, True, self._counted(questions, _majority(answers))),
        }
        if "options" in answers.inputs and (
            picks := self._read(questions, answers.table("options", "predictions.parquet"))
        ):
            meaning = "The same model's choice among the options when it is shown nothing else."
            found["options_only"] = Baseline(meaning, True, self._counted(questions, picks))
        return found

    def notes(self, answers: Answers) -> list[str]:
        picks, row = [pick for each in self._picks(answers) for pick in each], answers.rows[0]
        what = "are ties" if row.keys() & {"log_probability", "scores"} else "name no option"
        found = [f"{picks.count(None)} of {len(picks)} answers {what}, and count as wrong"] * (None in picks)
        if self.rule is not summed and "mean_log_probability" not in row:
            found.append(f"it gives no likelihoods, so its {self.label} is that of its one pick")
        return found

    def predictions(self, answers: Answers) -> Sequence[str] | None:
        return list(map(described, answers.records, answers.rows, self._picks(answers))) or None

    def warnings(self, answers: Answers) -> Sequence[str]:
        asked = [
            (question, pick, order)
            for question, row, picks in zip(answers.records, answers.rows, self._picks(answers), strict=False)
            for pick, order in zip(picks, orders_of(question, row), strict=True)
        ]
        for name in (lambda one, at, _: repr(one.options[at]), lambda _, at, order: f"option {order.index(at) + 1}"):
            said = Counter(name(one, pick, order) for one, pick, order in asked if pick is not None)
            gold = Counter(name(one, one.answer, order) for one, _, order in asked)
            for what, count in said.most_common(1):
                if len(answers.records) > 2 and gold[what] < COLLAPSED_SHARE * len(asked) <= count:
                    return [f"the answers have collapsed: {count} of {len(asked)} are {what}"]
        return []

    def _picks(self, answers: Answers) -> Picks:
        if not answers.rows[0].keys() & {"log_probability", "scores"}:
            return answers.once(_named)
        return self._read(answers.records, answers.rows)

    def _read(self, questions: Sequence[Question], rows: Sequence[Row]) -> Picks:
        """Empty where the back end does not give what the rule reads."""
        if "scores" not in rows[0] and None in self.rule(questions[0], rows[0]):
            return []
        return [picks_of(question, row, self.rule) for question, row in zip(questions, rows, strict=True)]

    def _counted(self, questions: Sequence[Question], picks: Picks) -> list[Statistics]:
        return [
            [float(np.mean([is_right(question, pick) for pick in each]))]
            for question, each in zip(questions, picks, strict=True)
        ]

    def _by_chance(self, questions: Sequence[Question]) -> list[Statistics]:
        return self._counted(questions, [range(len(question.options)) for question in questions])


def _pairs(questions: Sequence[Question]) -> list[list[int]]:
    members = defaultdict(list)
    for index, question in enumerate(questions):
        if question.pair:
            members[question.language, question.pair].append(index)
    return [pair for pair in members.values() if len(pair) > 1]


@metric("pair_accuracy", label="Pair accuracy", reads=("pair",))
class PairAccuracy(Accuracy):
    """The share of pairs of which both items are right, as in accuracy.

    Each item of a pair carries the pair's score. Items without a twin are not scored.
    """

    def plan(self, request: Request) -> Needs:
        if not _pairs(request.records):
            raise Unavailable("no two evaluated rows have the same value in a column 'pair'")
        return super().plan(request)

    def _counted(self, questions: Sequence[Question], picks: Picks) -> list[Statistics]:
        scores: dict[int, float] = {}
        for pair in _pairs(questions):
            right = np.array([[is_right(questions[index], pick) for pick in picks[index]] for index in pair])
            scores |= dict.fromkeys(pair, float(right.all(0).mean()))
        return [[scores[index]] if index in scores else [] for index in range(len(questions))]

    def _by_chance(self, questions: Sequence[Question]) -> list[Statistics]:
        each = [(not question.has_twin_answer) / len(question.options) for question in questions]
        scores = {index: float(np.prod([each[one] for one in pair])) for pair in _pairs(questions) for index in pair}
        return [[scores[index]] if index in scores else [] for index in range(len(questions))]


def _are_labels(questions: Sequence[Question]) -> bool:
    return len({frozenset(question.options) for question in questions}) == 1


@metric("choice/macro_f1", label="Macro-F1", aggregator="macro_f1")
class MacroF1(Accuracy):
    """The mean of the options' F1, where they are labels."""

    def plan(self, request: Request) -> Needs:
        if not _are_labels(request.records):
            raise Unavailable("it needs the same options in every row")
        return super().plan(request)

    def _counted(self, questions: Sequence[Question], picks: Picks) -> list[Statistics]:
        labels = np.array(sorted(set(questions[0].options)))

        def counts(question: Question, pick: Pick) -> Any:
            gold, said = labels == question.description, labels == ("" if pick is None else question.options[pick])
            return np.concatenate([gold & is_right(question, pick), gold.astype(int) + said])

        return [
            np.mean([counts(question, pick) for pick in each], axis=0).tolist()
            for question, each in zip(questions, picks, strict=True)
        ]


def _named(answers: Answers) -> Picks:
    """In predictions from elsewhere, words that name no option are wrong, and a number that names none is a mistake."""
    if "replies" in answers.rows[0]:
        return list(map(picks_of, answers.records, answers.rows))
    written = [
        Written(f"the prediction for {question.id}", without_reasoning(text or "") or "", question.options)
        for question, text in zip(answers.records, answers.predictions, strict=True)
    ]
    problems = Problems()
    readable = [one for one in written if one.number is not None or one.readings(None)]
    picks = dict(zip(readable, named_options(readable, answers.settings, problems), strict=True))
    problems.check()
    return [[picks[one] if one in picks else read_option(one.text, one.options)] for one in written]


def _majority(answers: Answers) -> Picks:
    """The commonest label where every row has the same options, or else the commonest place."""
    questions, picks = answers.records, {}
    by_label = _are_labels(questions)
    for train, evaluated in [(part.train, part.evaluated) for part in answers.partitions] or [([], list(questions))]:
        counts = Counter(one.description if by_label else one.answer for one in train or evaluated)
        for question in evaluated:
            names = question.options if by_label else range(len(question.options))
            picks[question.id] = max(range(len(names)), key=lambda index: (counts[names[index]], str(names[index])))
    return [[picks[question.id]] for question in questions]
