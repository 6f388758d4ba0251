"""Accuracy under each rule of picking, with its floors. The other metrics of a choice count the same picks."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from idiomgrid import (
    Answers,
    Baseline,
    FloorPicks,
    MetricRequest,
    Needs,
    PickingMetric,
    Settings,
    Statistics,
    Unavailable,
    metric,
)
from idiomgrid.builtin.choice import floors, kinds
from idiomgrid.builtin.choice.inquiries import ByEncoder, ByLikelihood, ChoiceInquiry, InBothOrders, LabelPriors, Shown
from idiomgrid.builtin.choice.picked import Picked, all_trials, read_replies, unasked, with_priors
from idiomgrid.builtin.choice.protocol import ChoiceProtocol
from idiomgrid.builtin.choice.questions import Question
from idiomgrid.builtin.choice.trials import (
    Pick,
    Picks,
    Rule,
    Trial,
    by_character,
    by_token,
    described,
    is_asked_in_both_orders,
    less_prior,
    pick_of,
    pooled_rotations,
    summed,
    trials_of,
)

COLLAPSED_SHARE = 0.95
_NEEDS_LIKELIHOODS = "it needs the likelihoods of the options' texts"
_FLOOR_INPUTS = ("options_only", "no_picture")


class PickSettings(Settings):
    first_option: int | None = None
    """The number by which predictions from elsewhere name the first option."""
    is_headline: bool = False
    """A row with only one way to pick keeps its place on a board that another rule orders."""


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
class Accuracy(PickingMetric):
    """The share of items whose right option has the highest summed log-probability or score, or is the one named."""

    rule: Rule = summed
    pools_rotations: bool = False
    """One pick is made from the mean numbers of a question's rotations. Replies still give a pick each."""
    textual: bool = False
    version: int = 2

    def plan(self, request: MetricRequest) -> Needs:
        model, is_headline = request.model, request.key == request.scoring.headline
        settings = PickSettings(first_option=request.data_settings.first_option, is_headline=is_headline)
        rule_applies = self.rule is summed or self._gets_its_likelihoods(request)
        if not (rule_applies or is_headline):
            raise Unavailable(_NEEDS_LIKELIHOODS)
        if model is None:
            return Needs(settings)
        if self.rule is less_prior and rule_applies:
            prior = LabelPriors() if floors.are_labels(request.records) else ByLikelihood(shown=Shown.OPTIONS_ONLY)
            return Needs(settings, asks={"prior": prior})
        if request.scoring.baselines == "none":
            return Needs(settings)
        return Needs(settings, asks=_floor_inquiries(request))

    def _gets_its_likelihoods(self, request: MetricRequest) -> bool:
        """Whether the options' texts are scored. A method may score them, which shows only in its answers."""
        model = request.model
        if model is None:
            return False
        protocol = ChoiceProtocol.of(model.protocol)
        if not (isinstance(model.inquiry, ByLikelihood) and model.abilities.likelihoods) or protocol.lettered:
            return False
        # Options that the prompt shows have no likelihood without the item.
        return not (self.rule is less_prior and protocol.rotates)

    def statistics(self, answers: Answers) -> list[Statistics]:
        return self.scored(self._picked(answers))

    def scored(self, results: Sequence[Picked]) -> list[Statistics]:
        """Each question's statistics, from its picks. A subclass counts in another way."""
        return [[float(np.mean(result.right))] for result in results]

    def signature(self, answers: Answers) -> str:
        how = "highest" if self.rule is summed else f"likelihood:{self.rule.__name__}"
        if is_asked_in_both_orders(answers.rows[0]):
            how = "letter:both orders"
        if self.pools_rotations:
            how += "|rotations:pooled"
        return f"{how}|ties:wrong"

    def picks(self, answers: Answers) -> Picks:
        return [result.picks for result in self._picked(answers)]

    def floor_picks(self, answers: Answers) -> Mapping[str, FloorPicks]:
        found = {}
        for name, picks in _fixed_floors(answers).items():
            found[name] = FloorPicks(floors.MEANINGS[name], picks, is_fixed_rule=name != "chance")
        for name, results in self._model_floors(answers).items():
            found[name] = FloorPicks(floors.MEANINGS[name], [result.picks for result in results])
        return found

    def baselines(self, answers: Answers) -> Mapping[str, Baseline]:
        statistics = {}
        for name, picks in _fixed_floors(answers).items():
            statistics[name] = self.scored_floor(answers.records, picks)
        for name, results in self._model_floors(answers).items():
            statistics[name] = self.scored(results)
        return {name: Baseline(floors.MEANINGS[name], True, own) for name, own in statistics.items()}

    def scored_floor(self, questions: Sequence[Question], picks: Picks) -> list[Statistics]:
        """The expected statistics of a floor that makes one of its picks at random, whatever the order shown."""
        return Accuracy.scored(self, unasked(questions, picks))

    def unread(self, answers: Answers) -> Sequence[Sequence[bool]] | None:
        results = self._picked(answers)
        if results[0].trials[0].has_numbers:
            return None
        return [[pick is None for pick in result.picks] for result in results]

    def columns(self, answers: Answers) -> Mapping[str, Sequence[Any]]:
        trials = answers.once(all_trials)
        if trials[0][0].has_numbers:
            return {}
        return {
            "replies": [["\n\n".join(filter(None, [one.reply, one.second_reply])) for one in own] for own in trials]
        }

    def notes(self, answers: Answers) -> list[str]:
        results = self._picked(answers)
        trials = [trial for result in results for trial in result.trials]
        picks = [pick for result in results for pick in result.picks]
        notes = []
        if trials[0].has_numbers and None in picks:
            notes.append(f"{picks.count(None)} of {len(picks)} answers are ties, and count as wrong")
        asked_again = sum(trial.second_reply is not None for trial in trials)
        if asked_again:
            notes.append(f"for {asked_again} of {len(trials)} replies, the model was asked again for the letter alone")
        if not self._rule_applies(answers.records, [result.trials for result in results]):
            notes.append(f"it has one way to pick, so its {self.label} is that pick's")
        if _is_headline(answers) or (type(self) is Accuracy and self.rule is summed):
            notes += kinds.notes_on_kinds(self.label, answers.records, [result.picks for result in results])
        wordings = list(zip(*(result.by_wording() for result in results), strict=True))
        if len(wordings) > 1:
            scores = [self.value(self.scored(wording)) for wording in wordings]
            listed = ", ".join(f"{score:.3f}" for score in scores)
            spread = max(scores) - min(scores)
            notes.append(f"{self.label} is over {len(wordings)} prompts: {listed} (spread {spread:.3f})")
        return notes

    def predictions(self, answers: Answers) -> Sequence[str] | None:
        return [described(result.question, result.trials, result.picks) for result in self._picked(answers)]

    def warnings(self, answers: Answers) -> Sequence[str]:
        """A model has collapsed if it nearly always picks one text, or one place, where the gold does not."""
        picked, gold = Counter[str](), Counter[str]()
        results = self._picked(answers)
        for result in results:
            for trial, pick in zip(result.trials, result.picks, strict=True):
                gold.update(_text_and_place(result.question, trial, result.question.answer))
                picked.update(_text_and_place(result.question, trial, pick))
        total = sum(len(result.picks) for result in results)
        for name, count in picked.items():
            if len(results) > 2 and gold[name] < COLLAPSED_SHARE * total <= count:
                return [f"the answers have collapsed: {count} of {total} are {name}"]
        return []

    def _picked(self, answers: Answers) -> list[Picked]:
        trials = answers.once(all_trials)
        if not trials[0][0].has_numbers:
            return answers.once(read_replies)
        if "prior" in answers.inputs:
            trials = with_priors(answers, trials)
        if not self._rule_applies(answers.records, trials):
            first = trials[0][0]
            if self.rule is by_token and first.mean_log_probability and first.scores is None:
                raise Unavailable("this model gives no likelihood for each token of the prompt")
            if not _is_headline(answers):
                raise Unavailable(_NEEDS_LIKELIHOODS)
        return self._by_rule(answers.records, trials)

    def _model_floors(self, answers: Answers) -> dict[str, list[Picked]]:
        found = {}
        for name in _FLOOR_INPUTS:
            if name in answers.inputs:
                rows = answers.results(name)
                found[name] = self._by_rule(answers.records, list(map(trials_of, answers.records, rows)))
        return found

    def _rule_applies(self, questions: Sequence[Question], trials: Sequence[Sequence[Trial]]) -> bool:
        if self.rule is summed:
            return True
        return all(self.rule(question, own[0]) for question, own in zip(questions, trials, strict=True))

    def _by_rule(self, questions: Sequence[Question], trials: Sequence[Sequence[Trial]]) -> list[Picked]:
        rule = self.rule if self._rule_applies(questions, trials) else summed
        if self.pools_rotations:
            trials = list(map(pooled_rotations, trials))
        return [
            Picked(question, own, [pick_of(question, trial, rule) for trial in own])
            for question, own in zip(questions, trials, strict=True)
        ]


def _floor_inquiries(request: MetricRequest) -> dict[str, ChoiceInquiry]:
    """The floors that ask the same model, with a part of each question left out."""
    model, questions = request.require_model(), request.records
    inquiry = model.inquiry
    if model.method_answers or isinstance(inquiry, InBothOrders) or not isinstance(inquiry, ChoiceInquiry):
        return {}
    found = {}
    pictured = [bool(question.image) for question in questions]
    sees_pictures = model.abilities.pictures and model.needs_pictures and any(pictured)
    if sees_pictures and not any(question.option_images for question in questions):
        found["no_picture"] = inquiry.showing(Shown.NO_PICTURE)
    # Where every question has a picture, the pass without it shows all that the options give away.
    is_covered = "no_picture" in found and all(pictured)
    has_likings = isinstance(inquiry, ByLikelihood) or (isinstance(inquiry, ByEncoder) and model.is_trained)
    if has_likings and not is_covered:
        found["options_only"] = inquiry.showing(Shown.OPTIONS_ONLY)
    return found


def _is_headline(answers: Answers) -> bool:
    return bool(answers.settings and answers.settings.is_headline)


def _fixed_floors(answers: Answers) -> dict[str, Picks]:
    questions = answers.records
    picks = {"chance": floors.by_chance(questions), "majority": floors.majority(answers)}
    if not any(question.option_images for question in questions):
        picks["longest"] = floors.longest(questions)
    return picks


def _text_and_place(question: Question, trial: Trial, pick: Pick) -> list[str]:
    if pick is None:
        return []
    return [repr(question.options[pick]), f"option {trial.order.index(pick) + 1}"]
