"""How likely a cell's model finds each option."""

import math
from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from idiomgrid.builtin.choice.picks import described, highest
from idiomgrid.builtin.choice.questions import Question
from idiomgrid.models.interface import Model, Prompt
from idiomgrid.store.progress import in_parts
from idiomgrid.store.steps import Job
from idiomgrid.tasks.generative.inputs import EvaluatedItems
from idiomgrid.tasks.generative.predicting import blaming_plugins, open_model, own_answers
from idiomgrid.tasks.generative.settings import Inference

NO_CONTEXT = Prompt(("Answer:",), subject="")
# Items share work within a part only, but a part's picture features are in memory together.
_PART, _PART_WITH_FEATURES = 256, 16
OptionScores = dict[str, list[float | None]]


def predict(job: Job[Inference]) -> None:
    with open_model(job) as model:
        score_options(job, model)


def score_options(job: Job[Inference], model: Model) -> None:
    items = EvaluatedItems(job)

    def score(part: list[Question]) -> list[OptionScores]:
        if job.settings.answering:
            return own_answers(job, items, part, model, _numbers)
        return _likelihoods(job, model, part, items.prompts.of)

    # Sorted, so that prompts which begin alike fall into one part.
    _write(job, items, lambda question: (question.image or "", items.prompts.text(question)), score)


def predict_from_options(job: Job[Inference]) -> None:
    """Without the item's prompt, shots, picture or signals."""
    with open_model(job) as model:
        _write(
            job,
            EvaluatedItems(job),
            lambda question: sorted(question.options),
            lambda part: _likelihoods(job, model, part, lambda _: NO_CONTEXT),
        )


def _likelihoods(
    job: Job[Inference], model: Model, questions: Sequence[Question], prompt_of: Callable[[Question], Prompt]
) -> list[OptionScores]:
    prompts = map(prompt_of, questions)
    pairs = [(prompt, f" {option}") for prompt, one in zip(prompts, questions, strict=True) for option in one.options]
    with blaming_plugins(job, questions):
        found = iter(model.loglikelihood(pairs))
        return [_numbers(question, islice(found, len(question.options))) for question in questions]


def _numbers(question: Question, answer: Any) -> OptionScores:
    values = [] if isinstance(answer, str) else list(answer)
    if len(values) != len(question.options) or not all(map(math.isfinite, values)):
        raise ValueError(f"an answer must be a finite number for each of the {len(question.options)} options")
    means = [getattr(value, "per_token", None) for value in values]
    return {"log_probability": list(map(float, values)), "mean_log_probability": means}


def _write(
    job: Job[Inference],
    items: EvaluatedItems,
    order: Callable[[Question], Any],
    score: Callable[[list[Question]], list[OptionScores]],
) -> None:
    size = _PART_WITH_FEATURES if job.step.inputs.keys() & {"vision", "signals"} else _PART
    scores = in_parts(job, {one.id: one for one in sorted(items.records, key=order)}, score, "items", size)
    picks = [highest(scores[question.id]["log_probability"]) for question in items.records]
    rows = [
        {"id": question.id, "prediction": described(question, [pick], "(a tie)"), **scores[question.id]}
        for question, pick in zip(items.records, picks, strict=True)
    ]
    pq.write_table(pa.Table.from_pylist(rows), job.output.folder / "predictions.parquet")
    job.output.meta["diagnostics"] = {"tie_share": picks.count(None) / len(picks)}
