"""What was picked for each question, from a row's stored trials or from predictions made elsewhere."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from idiomgrid import (
    Answers,
    Problems,
)
from idiomgrid.builtin.choice.answers import Written, named_options
from idiomgrid.builtin.choice.questions import Question
from idiomgrid.builtin.choice.replies import read_option
from idiomgrid.builtin.choice.trials import (
    Pick,
    Picks,
    Trial,
    is_asked_in_both_orders,
    is_right,
    pick_of,
    trials_of,
)
from idiomgrid.text import without_reasoning


@dataclass(frozen=True)
class Picked:
    """One question's trials, and the pick of each."""

    question: Question
    trials: Sequence[Trial]
    picks: Sequence[Pick]
    in_both_orders: bool = False

    def by_wording(self) -> list["Picked"]:
        """The same, apart for each wording of the prompt."""
        places = defaultdict(list)
        for place, trial in enumerate(self.trials):
            places[trial.prompt].append(place)
        return [
            replace(self, trials=[self.trials[at] for at in own], picks=[self.picks[at] for at in own])
            for own in places.values()
        ]

    @property
    def right(self) -> list[bool]:
        return [is_right(self.question, pick) for pick in self.picks]


def all_trials(answers: Answers) -> list[list[Trial]]:
    """Each question's trials."""
    return list(map(trials_of, answers.records, answers.rows))


def with_priors(answers: Answers, trials: Sequence[Sequence[Trial]]) -> list[list[Trial]]:
    """The trials, each with its options' log-probabilities without the item."""
    found = []
    for question, own, row in zip(answers.records, trials, answers.results("prior"), strict=True):
        priors = trials_of(question, row)
        found.append([replace(trial, prior=prior.log_probability) for trial, prior in zip(own, priors, strict=True)])
    return found


def read_replies(answers: Answers) -> list[Picked]:
    """Reads each reply once, for all metrics."""
    questions, trials = answers.records, answers.once(all_trials)
    if answers.rows[0].keys() & {"replies", "trials"}:
        picks = [[pick_of(question, trial) for trial in own] for question, own in zip(questions, trials, strict=True)]
    else:
        picks = [[pick] for pick in _outside_picks(answers)]
    in_both_orders = is_asked_in_both_orders(answers.rows[0])
    return [Picked(*result, in_both_orders) for result in zip(questions, trials, picks, strict=True)]


def _outside_picks(answers: Answers) -> list[Pick]:
    """In predictions from elsewhere, words that name no option are wrong, and a number that names none is a mistake."""
    written = [
        Written(f"the prediction for {question.id}", without_reasoning(text or "") or "", question.options)
        for question, text in zip(answers.records, answers.predictions, strict=True)
    ]
    # These name an option as a gold answer does. The others are read as replies.
    plain = [answer for answer in written if answer.number is not None or answer.readings(None)]
    first_option = answers.settings.first_option if answers.settings else None
    problems = Problems()
    picks = dict(zip(plain, named_options(plain, first_option, problems), strict=True))
    problems.check()
    return [picks[answer] if answer in picks else read_option(answer.text, answer.options) for answer in written]


def unasked(questions: Sequence[Question], picks: Picks) -> list[Picked]:
    """The picks of a floor, which has no trials."""
    return [Picked(question, [], own) for question, own in zip(questions, picks, strict=True)]
