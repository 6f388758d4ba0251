"""The metrics of a choice, and their baselines."""

from collections import Counter, defaultdict
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from idiomgrid.builtin.choice.answers import Written, named_options
from idiomgrid.builtin.choice.likelihoods import NO_PICTURE, OPTIONS_ONLY
from idiomgrid.builtin.choice.picks import (
    FILE,
    Pick,
    Row,
    Rule,
    by_character,
    by_token,
    described,
    has_numbers,
    is_right,
    less_prior,
    pick_of,
    summed,
    trials_of,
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

NAMES = ("choice/accuracy", "accuracy_norm", "accuracy_mean", "circular_accuracy", "pair_accuracy", "choice/macro_f1")
Picks = Sequence[Sequence[Pick]]
"""For each question, a pick for each time that it was asked."""
COLLAPSED_SHARE = 0.95
_FLOORS = {
    "chance": "An option at random: the expected score.",
    "majority": "Always the commonest answer of the train rows or, without any, of the evaluated rows.",
    "longest": "Always the option with the most characters.",
    "options_only": "The same model's choice among the options when it is shown nothing else.",
    "no_picture": "The same model's choice when it is not shown the question's pictures.",
}


@metric(
    "accuracy_pmi",
    label="Accuracy (PMI)",
    meaning="The share of items whose right option gains most log-probability over what it has without the item.",
    rule=less_prior,
    reads=("options",),
)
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
        task, plan, format = _planned(request)
        likely = format == "continuation" and not (self.rule is less_prior and _rotates(plan))
        # A row with only one way to pick keeps its place on a board that another way orders.
        if not likely and self.rule is not summed and request.key != request.scoring.headline:
            raise Unavailable("it needs the likelihoods of the options' texts")
        if not plan or format in ("method", "both orders"):
            return Needs(request.data_settings.first_option)
        if self.rule is less_prior and likely:
            labels = ("prior", "score", "likelihoods:predict_priors") if _are_labels(request.records) else ()
            return Needs(inputs={"prior": task.asking(plan, *labels or (OPTIONS_ONLY, "score"))})
        questions, inputs = request.records, {}
        if request.scoring.baselines != "none":
            sees = plan.abilities.pictures and plan.cell.model.sees_pictures
            if sees and any(one.image for one in questions) and not any(one.option_images for one in questions):
                inputs["no_picture"] = task.asking(plan, NO_PICTURE, "score")
            # Where every question has a picture, the pass without it shows all that the options give away.
            covered = "no_picture" in inputs and all(one.image for one in questions)
            if not covered and (format in ("continuation", "letters") or (format == "encoder" and plan.method.trains)):
                inputs["options"] = task.asking(plan, OPTIONS_ONLY, "score")
        return Needs(inputs=inputs)

    def statistics(self, answers: Answers) -> list[Statistics]:
        picks = self._picks(answers)
        return self._scored(answers.records, answers.rows, picks) if picks else [[]] * len(answers.records)

    def signature(self, answers: Answers) -> str:
        how = "highest" if self.rule is summed else f"likelihood:{self.rule.__name__}"
        return f"{'letter:both orders' if 'replies' in answers.rows[0] else how}|ties:wrong"

    def baselines(self, answers: Answers) -> Mapping[str, Baseline]:
        questions = answers.records
        found = {"chance": self._by_chance(questions), "majority": self._counted(questions, _majority(answers))}
        if not any(question.option_images for question in questions):
            longest = [[one.options.index(max(one.options, key=lambda text: (len(text), text)))] for one in questions]
            found["longest"] = self._counted(questions, longest)
        for name, role in {"options_only": "options", "no_picture": "no_picture"}.items():
            rows = answers.table(role, FILE) if role in answers.inputs else []
            if rows and (picks := self._read(questions, list(map(trials_of, questions, rows)))):
                found[name] = self._scored(questions, rows, picks)
        return {name: Baseline(_FLOORS[name], True, statistics) for name, statistics in found.items()}

    def notes(self, answers: Answers) -> list[str]:
        each, row = self._picks(answers), answers.rows[0]
        picks, what = [pick for own in each for pick in own], "are ties" if has_numbers(row) else "name no option"
        found = [f"{picks.count(None)} of {len(picks)} answers {what}, and count as wrong"] * (None in picks)
        if self.rule is not summed and self._rule(trials_of(answers.records[0], row)[0], answers.inputs) is summed:
            found.append(f"it has one way to pick, so its {self.label} is that pick's")
        if each and (count := _prompt_count(row)) > 1:
            scores = []
            for prompt in range(count):
                rows = [{"trials": _part(one["trials"], prompt, count)} for one in answers.rows]
                part = [_part(own, prompt, count) for own in each]
                scores.append(self.value(self._scored(answers.records, rows, part)))
            listed = ", ".join(f"{score:.3f}" for score in scores)
            found.append(f"{self.label} is over {count} prompts: {listed} (spread {max(scores) - min(scores):.3f})")
        return found

    def predictions(self, answers: Answers) -> Sequence[str] | None:
        return list(map(described, answers.records, answers.rows, self._picks(answers))) or None

    def warnings(self, answers: Answers) -> Sequence[str]:
        asked = [
            (question, pick, trial["order"])
            for question, row, picks in zip(answers.records, answers.rows, self._picks(answers), strict=False)
            for pick, trial in zip(picks, trials_of(question, row), strict=True)
        ]
        for name in (lambda one, at, _: repr(one.options[at]), lambda _, at, order: f"option {order.index(at) + 1}"):
            said = Counter(name(one, pick, order) for one, pick, order in asked if pick is not None)
            gold = Counter(name(one, one.answer, order) for one, _, order in asked)
            for what, count in said.most_common(1):
                if len(answers.records) > 2 and gold[what] < COLLAPSED_SHARE * len(asked) <= count:
                    return [f"the answers have collapsed: {count} of {len(asked)} are {what}"]
        return []

    def _rule(self, trial: Row, inputs: Container[str]) -> Rule:
        """Its own needs the likelihoods of the options' texts."""
        lacking = "mean_log_probability" not in trial or (self.rule is less_prior and "prior" not in inputs)
        return summed if lacking else self.rule

    def _picks(self, answers: Answers) -> Picks:
        if not has_numbers(answers.rows[0]):
            return answers.once(_named)
        trials = list(map(trials_of, answers.records, answers.rows))
        if "prior" in answers.inputs:
            priors = map(trials_of, answers.records, answers.table("prior", FILE))
            each = (zip(*pair, strict=True) for pair in zip(trials, priors, strict=True))
            trials = [[{**trial, "prior": prior["log_probability"]} for trial, prior in own] for own in each]
        return self._read(answers.records, trials)

    def _read(self, questions: Sequence[Question], trials: Sequence[Sequence[Row]]) -> Picks:
        """Empty where the back end does not give what the rule reads."""
        rule = self._rule(trials[0][0], trials[0][0])
        if rule is by_token and None in rule(questions[0], trials[0][0]):
            return []
        return [[pick_of(one, trial, rule) for trial in own] for one, own in zip(questions, trials, strict=True)]

    def _scored(self, questions: Sequence[Question], rows: Sequence[Row], picks: Picks) -> list[Statistics]:
        return self._counted(questions, picks)

    def _counted(self, questions: Sequence[Question], picks: Picks) -> list[Statistics]:
        return [
            [float(np.mean([is_right(question, pick) for pick in each]))]
            for question, each in zip(questions, picks, strict=True)
        ]

    def _by_chance(self, questions: Sequence[Question]) -> list[Statistics]:
        return self._counted(questions, [range(len(question.options)) for question in questions])


def _planned(request: Request) -> tuple[Any, Any, str | None]:
    """The task, the cell's plan and its format. Outside predictions have none."""
    if not (cell := request.cell) or cell.variant == OUTSIDE:
        return None, None, None
    task: Any = TASKS[cell.settings.task]
    return task, task.plan(cell, request.data, request.dataset), task.format(cell, request.dataset)


def _rotates(plan: Any) -> bool:
    return "rotates" in (plan.protocol or {})


def _part(trials: Sequence[Any], prompt: int, prompts: int) -> Sequence[Any]:
    return trials[prompt * len(trials) // prompts : (prompt + 1) * len(trials) // prompts]


def _prompt_count(row: Row) -> int:
    return len({trial.get("prompt") for trial in row.get("trials") or [row]})


@metric("circular_accuracy", label="Circular accuracy")
class CircularAccuracy(Accuracy):
    """The share of items that are right in every rotation of their lettered options."""

    def plan(self, request: Request) -> Needs:
        plan = _planned(request)[1]
        # The order of the options cannot reach an encoder, and is unknown for outside predictions.
        if not (plan and _rotates(plan)) and request.key != request.scoring.headline:
            raise Unavailable("it needs a prompt that shows the options; see choice.format")
        return super().plan(request)

    def _scored(self, questions: Sequence[Question], rows: Sequence[Row], picks: Picks) -> list[Statistics]:
        each = ([is_right(question, pick) for pick in own] for question, own in zip(questions, picks, strict=True))
        return [[float(np.reshape(right, (_prompt_count(rows[0]), -1)).all(1).mean())] for right in each]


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
        return self._scored(questions, [{}] * len(questions), picks)

    def _scored(self, questions: Sequence[Question], rows: Sequence[Row], picks: Picks) -> list[Statistics]:
        """Twins are compared where they showed their options in the same order or, failing that, in every two."""
        scores: dict[int, float] = {}
        for pair in _pairs(questions):
            shown = [self._by_order(questions[at], rows[at], picks[at]) for at in pair]
            if len(shown[0]) > 1 and all(own.keys() == shown[0].keys() for own in shown):
                score = np.mean([all(own[order] for own in shown) for order in shown[0]])
            else:
                right = [np.reshape(list(own.values()), (_prompt_count(rows[0]), -1)).mean(1) for own in shown]
                score = np.prod(right, axis=0).mean()
            scores |= dict.fromkeys(pair, float(score))
        return [[scores[index]] if index in scores else [] for index in range(len(questions))]

    def _by_order(self, question: Question, row: Row, picks: Sequence[Pick]) -> dict[object, bool]:
        names = range(len(question.options)) if "replies" in row else question.options
        trials = zip(trials_of(question, row), picks, strict=True)
        return {
            (one.get("prompt"), *(names[at] for at in one["order"])): is_right(question, pick) for one, pick in trials
        }

    def _by_chance(self, questions: Sequence[Question]) -> list[Statistics]:
        each = [(not question.has_twin_answer) / len(question.options) for question in questions]
        scores = {index: float(np.prod([each[one] for one in pair])) for pair in _pairs(questions) for index in pair}
        return [[scores[index]] if index in scores else [] for index in range(len(questions))]


def _are_labels(questions: Sequence[Question]) -> bool:
    return len({frozenset(question.options) for question in questions}) == 1


@metric(
    "macro_f1_pmi",
    label="Macro-F1 (PMI)",
    meaning="Macro-F1 of the picks that accuracy_pmi makes.",
    aggregator="macro_f1",
    rule=less_prior,
    reads=("options",),
)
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
    if answers.rows[0].keys() & {"replies", "trials"}:
        rows = zip(answers.records, answers.rows, strict=True)
        return [[pick_of(question, trial) for trial in trials_of(question, row)] for question, row in rows]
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
