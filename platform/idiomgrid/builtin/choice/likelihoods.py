"""How likely a cell's model finds each option, or the numbers that a method gives them."""

import math
from collections.abc import Sequence
from itertools import islice
from typing import Any

from idiomgrid.builtin.choice.picks import Row, write_rows
from idiomgrid.builtin.choice.questions import Question
from idiomgrid.models.interface import LogLikelihood, Model, Prompt
from idiomgrid.store.progress import in_parts
from idiomgrid.store.steps import Job
from idiomgrid.tasks.generative.inputs import EvaluatedItems
from idiomgrid.tasks.generative.predicting import blaming_plugins, open_model, own_answers
from idiomgrid.tasks.generative.settings import Inference

NO_CONTEXT = Prompt(("Answer:",), subject="")
# Items share work within a part only, but a part's picture features are in memory together.
_PART, _PART_WITH_FEATURES = 256, 16


def predict(job: Job[Inference]) -> None:
    with open_model(job) as model:
        score_options(job, model)


def score_options(job: Job[Inference], model: Model) -> None:
    """As a baseline's step, it shows no prompt, shots, picture or signals."""
    items, blind = EvaluatedItems(job), job.step.kind == "score"

    def pairs(question: Question) -> list[tuple[Prompt, str]]:
        prompt = NO_CONTEXT if blind else items.prompts.of(question)
        each = [question.model_copy(update={"answer": at}) for at in range(len(question.options))]
        return [(prompt, f" {one.description}" if blind else items.prompts.target(one)) for one in each]

    def score(part: list[Question]) -> Sequence[Row]:
        if job.settings.answering:
            return own_answers(job, items, part, model, _scores)
        with blaming_plugins(job, part):
            found = iter(model.loglikelihood([pair for question in part for pair in pairs(question)]))
            each = [_numbers(question, islice(found, len(question.options))) for question in part]
        return [{"log_probability": list(map(float, one)), "mean_log_probability": _means(one)} for one in each]

    # Sorted, so that prompts which begin alike fall into one part.
    ordered = sorted(
        items.records, key=lambda q: sorted(q.options) if blind else [q.image or "", items.prompts.text(q)]
    )
    size = _PART_WITH_FEATURES if job.step.inputs.keys() & {"vision", "signals"} else _PART
    rows = in_parts(job, {one.id: one for one in ordered}, score, "items", size if model.batch_size else len(ordered))
    write_rows(job.output, items.records, rows)


def _numbers(question: Question, answer: Any) -> list[float]:
    values = [] if isinstance(answer, str) else list(answer)
    if len(values) != len(question.options) or not all(map(math.isfinite, values)):
        raise ValueError(f"an answer must be a finite number for each of the {len(question.options)} options")
    return values


def _means(values: Sequence[float]) -> list[float | None]:
    return [getattr(value, "per_token", None) for value in values]


def _scores(question: Question, answer: Any) -> Row:
    values = _numbers(question, answer)
    likely = all(isinstance(value, LogLikelihood) for value in values)
    return {"scores": list(map(float, values)), "log_probability": values if likely else None}
