"""The metrics of a choice, and their baselines."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from idiomgrid.builtin.choice.answers import Written, named_options
from idiomgrid.builtin.choice.picks import Pick, Rule, by_character, by_token, described, highest, is_right, summed
from idiomgrid.builtin.choice.questions import Question
from idiomgrid.data.problems import Problems
from idiomgrid.scoring.answers import Answers
from idiomgrid.scoring.base import Baseline, Metric, Needs, Request, Statistics, Unavailable
from idiomgrid.scoring.registry import METRICS
from idiomgrid.spec.benchmark import OUTSIDE
from idiomgrid.tasks.base import TASKS

Picks = Sequence[Sequence[Pick]]
"""For each question, a pick for each time that it was asked."""


@dataclass(frozen=True, kw_only=True)
class Accuracy(Metric):
    rule: Rule = summed
    textual: bool = False

    def plan(self, request: Request) -> Needs:
        cell = request.cell
        if cell is None or cell.variant == OUTSIDE or cell.model.base_url:
            if self.rule is not summed:
                raise Unavailable("it needs the options' likelihoods")
            if cell is None:
                return Needs(request.scoring.options.get(request.key, {}).get("first_option"))
            return Needs(cell.settings.data.first_option)
        if request.scoring.baselines == "none":
            return Needs()
        task: Any = TASKS[cell.settings.task]
        plan, work = task.plan(cell, request.data, request.dataset), f"{__package__}.likelihoods:predict_from_options"
        return Needs(inputs={"options": plan.on_model("options only", work, kind="score")})

    def statistics(self, answers: Answers) -> list[Statistics]:
        return self._counted(answers.records, self._picks(answers))

    def signature(self, answers: Answers) -> str:
        row = answers.rows[0]
        how = f"likelihood:{self.rule.__name__}" if "log_probability" in row else "given"
        return f"{'letter:both orders' if 'picks' in row else how}|ties:wrong"

    def baselines(self, answers: Answers) -> Mapping[str, Baseline]:
        questions = answers.records
        commonest = "Always the commonest answer of the train rows or, without any, of the evaluated rows."
        found = {
            "chance": Baseline("An option at random: the expected score.", True, self._by_chance(questions)),
            "majority": Baseline(commonest, True, self._counted(questions, _majority(answers))),
        }
        if "options" in answers.inputs:
            picks = self._likeliest(questions, answers.table("options", "predictions.parquet"))
            meaning = "The same model's choice among the options when it is shown nothing else."
            found["options_only"] = Baseline(meaning, True, self._counted(questions, picks))
        return found

    def notes(self, answers: Answers) -> list[str]:
        picks = [pick for each in self._picks(answers) for pick in each]
        what = "are ties" if "log_probability" in answers.rows[0] else "name no option"
        return [f"{picks.count(None)} of {len(picks)} answers {what}, and count as wrong"] * (None in picks)

    def shown(self, answers: Answers) -> Sequence[str | None]:
        """A prediction is the pick by summed likelihood, from which this metric's may differ."""
        if self.rule is summed:
            return super().shown(answers)
        pairs = zip(answers.records, self._picks(answers), strict=True)
        return [described(question, picks, "(a tie)") for question, picks in pairs]

    def _picks(self, answers: Answers) -> Picks:
        if "log_probability" in answers.rows[0]:
            return self._likeliest(answers.records, answers.rows)
        return [row["picks"] for row in answers.rows] if "picks" in answers.rows[0] else _given(answers)

    def _likeliest(self, questions: Sequence[Question], rows: Sequence[Mapping[str, Any]]) -> Picks:
        return [[highest(self.rule(*pair))] for pair in zip(questions, rows, strict=True)]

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


@dataclass(frozen=True, kw_only=True)
class PairAccuracy(Accuracy):
    """Each item of a pair carries the pair's score. Items without a twin are not scored."""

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


@dataclass(frozen=True, kw_only=True)
class MacroF1(Accuracy):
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


def _given(answers: Answers) -> Picks:
    """Predictions from elsewhere. Words that name no option are wrong; a number that names none is a mistake."""
    written = [
        Written(f"the prediction for {question.id}", text or "", question.options)
        for question, text in zip(answers.records, answers.predictions, strict=True)
    ]
    problems = Problems()
    readable = [one for one in written if one.number is not None or one.readings(None)]
    picks = dict(zip(readable, named_options(readable, answers.settings, problems), strict=True))
    problems.check()
    return [[picks.get(one)] for one in written]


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


_BUILT_IN = {
    "choice/accuracy": Accuracy(
        "Accuracy",
        meaning="The share of items whose right option has the highest summed log-probability, or is the one named.",
        leads=True,
    ),
    "accuracy_norm": Accuracy(
        "Accuracy (norm)",
        meaning="The share of items whose right option has the highest log-probability per character.",
        rule=by_character,
    ),
    "accuracy_mean": Accuracy(
        "Accuracy (mean)",
        meaning="The share of items whose right option gives the whole text the highest log-probability per token.",
        rule=by_token,
    ),
    "pair_accuracy": PairAccuracy(
        "Pair accuracy", meaning="The share of pairs of which both items are right, as in accuracy.", reads=("pair",)
    ),
    "choice/macro_f1": MacroF1(
        "Macro-F1", meaning="The mean of the options' F1, where they are labels.", aggregator="macro_f1"
    ),
}
NAMES = tuple(_BUILT_IN)
for _name, _metric in _BUILT_IN.items():
    METRICS.add(_name, _metric)
