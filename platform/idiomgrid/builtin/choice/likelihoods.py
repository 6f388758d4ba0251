"""How likely a cell's model finds each option or its letter, or the numbers that a method gives the options."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from idiomgrid.builtin.choice.orders import orders, reordered
from idiomgrid.builtin.choice.picks import write_rows
from idiomgrid.builtin.choice.questions import Question
from idiomgrid.builtin.choice.trials import Row, Trial, row_of
from idiomgrid.models.interface import LogLikelihood, Model, Prompt
from idiomgrid.store.progress import in_parts
from idiomgrid.store.steps import Job, Step
from idiomgrid.tasks.generative.inputs import EvaluatedItems, partition_of, stored_data
from idiomgrid.tasks.generative.predicting import blaming_plugins, open_model, own_answers
from idiomgrid.tasks.generative.prompts import Prompts, seeded_order
from idiomgrid.tasks.generative.settings import Inference

OPTIONS_ONLY, NO_PICTURE = "options only", "no picture"
"""The names of the baselines' steps, which leave a part of each question out."""
NO_CONTEXT = Prompt(("Answer:",), subject="")
PRIOR_ROWS = 100
# Items share work within a part only. But progress is shown and saved between parts, and their features fill memory.
_PART_BYTES, _PART_WITH_FEATURES = 16_000, 16


def prompt_of(step: Step, prompts: Prompts, question: Question, order: Sequence[int]) -> Prompt:
    shown = reordered(question, order)
    if step.name == NO_PICTURE:
        prompt = prompts.of(shown)
        return replace(prompt, parts=tuple(prompt.texts))
    if step.name != OPTIONS_ONLY:
        return prompts.of(shown)
    if "rotates" not in (dict(step.settings)["protocol"] or {}):
        return NO_CONTEXT
    blank: dict[str, Any] = {"context": "", "idiom": None, "image": None, "columns": {}}
    return replace(prompts.of(shown.model_copy(update=blank)), shots=())


def pairs_of(step: Step, prompts: Prompts, question: Question) -> list[tuple[Prompt, str]]:
    """For each order in turn, a prompt and a continuation for each of the question's options."""
    pairs = []
    for order in orders(question, dict(step.settings)["protocol"]):
        prompt, shown = prompt_of(step, prompts, question, order), reordered(question, order)
        each = [shown.model_copy(update={"answer": order.index(at)}) for at in range(len(order))]
        pairs += [(prompt, f" {one.description}" if prompt is NO_CONTEXT else prompts.target(one)) for one in each]
    return pairs


def predict(job: Job[Inference]) -> None:
    with open_model(job) as model:
        score_options(job, model)


def score_options(job: Job[Inference], model: Model) -> None:
    items = EvaluatedItems(job)
    write_rows(job.output, items.records, _rows(job, model, items, items.records))


def predict_priors(job: Job[Inference]) -> None:
    """Where all items have the same options: each one's mean log-probability over some train rows of the language.

    Their answers are not read. A language without train rows takes its evaluated rows.
    """
    items = EvaluatedItems(job)
    train = partition_of(stored_data(job).records, job.settings.evaluation.split, job.settings.fold).train
    samples = {}
    for language, labels in {one.language: set(one.options) for one in items.records}.items():
        pools = (
            [one for one in rows if (one.language, set(one.options)) == (language, labels)]
            for rows in (train, items.records)
        )
        samples[language] = seeded_order(next(filter(None, pools)), 0)[:PRIOR_ROWS]
    with open_model(job) as model:
        rows = _rows(job, model, items, [one for sample in samples.values() for one in sample])
    means = {
        (language, label): float(np.mean([rows[one.id]["log_probability"][one.options.index(label)] for one in sample]))
        for language, sample in samples.items()
        for label in sample[0].options
    }
    priors = {
        one.id: {"log_probability": [means[one.language, label] for label in one.options]} for one in items.records
    }
    write_rows(job.output, items.records, priors)


def _rows(job: Job[Inference], model: Model, items: EvaluatedItems, questions: Sequence[Question]) -> dict[str, Row]:
    lettered = "lettered" in (job.settings.protocol or {})

    def score(part: list[Question]) -> Sequence[Row]:
        if job.settings.answering:
            return own_answers(job, items, part, model, _scores)
        with blaming_plugins(job, part):
            found = iter(model.loglikelihood([pair for one in part for pair in pairs_of(job.step, items.prompts, one)]))
            each = [
                [
                    _trial(one, order, islice(found, len(order)), lettered)
                    for order in orders(one, job.settings.protocol)
                ]
                for one in part
            ]
        return [
            row_of(one, trials, listed="rotates" in (job.settings.protocol or {}))
            for one, trials in zip(part, each, strict=True)
        ]

    # Sorted, so that prompts which begin alike fall into one part.
    blind = job.step.name == OPTIONS_ONLY
    ordered = sorted(questions, key=lambda q: sorted(q.options) if blind else [q.image or "", items.prompts.text(q)])
    size = _part_size(job, questions) if model.batch_size else len(ordered)
    return in_parts(job, {one.id: one for one in ordered}, score, "items", size)


def _part_size(job: Job[Inference], questions: Sequence[Question]) -> int:
    """By bytes, since a script that the model does not know takes about one token for each."""
    texts = (one.context + "".join(one.options) * len(orders(one, job.settings.protocol)) for one in questions)
    size = math.ceil(_PART_BYTES * len(questions) / sum(len(text.encode()) for text in texts))
    return min(size, _PART_WITH_FEATURES) if job.step.inputs.keys() & {"vision", "signals"} else size


def _numbers(question: Question, answer: Any) -> list[float]:
    values = [] if isinstance(answer, str) else list(answer)
    if len(values) != len(question.options) or not all(map(math.isfinite, values)):
        raise ValueError(f"an answer must be a finite number for each of the {len(question.options)} options")
    return values


def _trial(question: Question, order: Sequence[int], answer: Any, lettered: bool) -> Trial:
    values = _numbers(question, answer)
    means = None if lettered else [getattr(value, "per_token", None) for value in values]
    return Trial(order, log_probability=list(map(float, values)), mean_log_probability=means)


def _scores(question: Question, answer: Any) -> Row:
    values = _numbers(question, answer)
    likely = all(isinstance(value, LogLikelihood) for value in values)
    return {"scores": list(map(float, values)), "log_probability": values if likely else None}
