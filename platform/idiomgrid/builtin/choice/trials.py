"""A question's result: one trial for each time that it was asked, and the rules that make a pick of a trial.

A result is stored as a row of the predictions. Replies are kept as they came and read when they are scored, so that a
better reader needs no new request.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from statistics import fmean
from typing import Any

import numpy as np

from idiomgrid.builtin.choice.orders import given_order
from idiomgrid.builtin.choice.questions import Question
from idiomgrid.builtin.choice.replies import read_option

Row = Mapping[str, Any]
Pick = int | None
"""An option's index. None is never right: it stands for a tie, or for a reply that names no option."""
Picks = Sequence[Sequence[Pick]]
"""For each question, the pick of each of its trials."""


@dataclass(frozen=True)
class Trial:
    """One asking of a question. Lists of numbers follow the question's own options, whatever order was shown."""

    order: Sequence[int]
    """For each place in the prompt, the index of the option that stood there."""
    prompt: int | None = None
    """Which of several wordings was used, from 0."""
    reply: str | None = None
    second_reply: str | None = None
    """The model's reply when it was asked again for the letter alone."""
    log_probability: Sequence[float] | None = None
    mean_log_probability: Sequence[float | None] | None = None
    """Per token. It is there only where the options' texts were scored, and not their letters."""
    continuations: Sequence[str] | None = None
    """The texts whose likelihoods a method gave, where those are not the options as the question words them."""
    scores: Sequence[float] | None = None
    """An encoder's or a method's numbers."""
    prior: Sequence[float] | None = None
    """Each option's log-probability without the item. It is added when the trial is scored."""

    @property
    def has_numbers(self) -> bool:
        return self.log_probability is not None or self.scores is not None


Rule = Callable[[Question, Trial], Sequence[float] | None]
"""Gives each option's score, or None if the trial lacks what the rule reads."""


def summed(question: Question, trial: Trial) -> Sequence[float] | None:
    """The numbers as they were given."""
    return trial.scores or trial.log_probability


def by_character(question: Question, trial: Trial) -> Sequence[float] | None:
    """Log-probability per character of the scored text."""
    if not (trial.log_probability and trial.mean_log_probability):
        return None
    texts = trial.continuations or question.options
    return [value / max(len(text), 1) for value, text in zip(trial.log_probability, texts, strict=True)]


def by_token(question: Question, trial: Trial) -> Sequence[float] | None:
    """Log-probability per token, which not every back end gives."""
    means = [mean for mean in trial.mean_log_probability or () if mean is not None]
    return means if len(means) == len(question.options) else None


def less_prior(question: Question, trial: Trial) -> Sequence[float] | None:
    """The log-probability that each option gains from the item. The prior is of the options' own words."""
    if not (trial.log_probability and trial.mean_log_probability and trial.prior) or trial.continuations:
        return None
    return [value - prior for value, prior in zip(trial.log_probability, trial.prior, strict=True)]


def pick_of(question: Question, trial: Trial, rule: Rule = summed) -> Pick:
    """The option that a trial's reply names, or that has the highest score under the rule."""
    if not trial.has_numbers:
        shown = [question.options[index] for index in trial.order]
        for reply in filter(None, [trial.reply, trial.second_reply]):
            place = read_option(reply, shown)
            if place is not None:
                return trial.order[place]
        return None
    scores = list(rule(question, trial) or ())
    best = max(scores)
    return scores.index(best) if scores.count(best) == 1 else None


def pooled_rotations(trials: Sequence[Trial]) -> list[Trial]:
    """One trial for each wording, with the mean of its rotations' numbers. A liking for one place cancels in that."""
    pooled = []
    for wording in dict.fromkeys(trial.prompt for trial in trials):
        rotations = [trial for trial in trials if trial.prompt == wording]
        means: dict[str, Any] = {}
        for name in ("log_probability", "scores"):
            numbers = [getattr(trial, name) for trial in rotations]
            if None not in numbers:
                means[name] = [fmean(of_option) for of_option in zip(*numbers, strict=True)]
        pooled.append(replace(rotations[0], **means))
    return pooled


def is_right(question: Question, pick: Pick) -> bool:
    """A right option that another option repeats cannot be told from it, so picking it is a tie."""
    return pick == question.answer and not question.has_twin_answer


def described(question: Question, trials: Sequence[Trial], picks: Sequence[Pick]) -> str:
    """The picked options' texts, for people to read."""
    no_pick = "(a tie)" if trials[0].has_numbers else "(no option)"
    texts = [no_pick if pick is None else question.options[pick] for pick in picks]
    return " / ".join(dict.fromkeys(texts))


def trials_of(question: Question, row: Row) -> list[Trial]:
    """The trials in a stored row. A prediction from elsewhere is one trial, with its text as the reply."""
    given = given_order(question)
    if row.get("replies"):  # Older stores list the replies to the given order and to its reverse.
        first, second = row["replies"]
        return [Trial(given, reply=first), Trial(given[::-1], reply=second)]
    stored = row.get("trials") or [{"order": given, "reply": row.get("prediction"), **row}]
    names = [field.name for field in fields(Trial)]
    return [Trial(**{name: trial[name] for name in names if name in trial}) for trial in stored]


def is_asked_in_both_orders(row: Row) -> bool:
    """Whether an endpoint was shown the given order and its reverse, in place of every rotation."""
    return bool(row.get("both_orders") or row.get("replies"))


def row_of(question: Question, trials: Sequence[Trial], *, listed: bool = True) -> dict[str, Any]:
    """The stored form of a question's trials. Its `prediction` and its mean numbers are for people to read.

    Args:
        listed: False for a way of asking that always has one trial, whose fields are then the row's own.
    """
    picks = [pick_of(question, trial) for trial in trials]
    row: dict[str, Any] = {"prediction": described(question, trials, picks)}
    stored = [{name: value for name, value in vars(trial).items() if value is not None} for trial in trials]
    if not listed:
        return row | stored[0]
    row["trials"] = stored
    for name in ("log_probability", "scores"):
        if all(name in trial for trial in stored):
            row[name] = np.mean([trial[name] for trial in stored], axis=0).tolist()
    return row


def diagnostics(questions: Sequence[Question], rows: Sequence[Row]) -> dict[str, float]:
    """Figures about all of a step's results, which reports show beside the row."""
    trials = [trials_of(question, row) for question, row in zip(questions, rows, strict=True)]
    picks = [[pick_of(question, trial) for trial in own] for question, own in zip(questions, trials, strict=True)]
    found: dict[str, float] = {}
    if any(len(own) > 1 for own in picks):
        found["order_changes_share"] = sum(len(set(own)) > 1 for own in picks) / len(picks)
    if trials[0][0].has_numbers:
        found["tie_share"] = sum(None in own for own in picks) / len(picks)
    else:
        found["refused"] = sum(bool(row.get("refusal")) for row in rows)
        found["cut_off_share"] = sum(bool(row.get("cut_off")) for row in rows) / len(rows)
    return found
