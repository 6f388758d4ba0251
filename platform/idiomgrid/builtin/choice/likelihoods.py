"""How likely a cell's model finds each option."""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import torch

from idiomgrid.builtin.choice.picks import described, highest
from idiomgrid.builtin.choice.questions import Question
from idiomgrid.errors import InputError, StepError
from idiomgrid.models.examples import SOFT_TOKENS, Example
from idiomgrid.models.likelihood import continued, token_log_probabilities
from idiomgrid.models.prefix_tree import common_prefix
from idiomgrid.models.prompt import Prompt
from idiomgrid.store.progress import in_parts
from idiomgrid.store.steps import Job
from idiomgrid.tasks.generative.predicting import LoadedModel
from idiomgrid.tasks.generative.settings import Inference

NO_CONTEXT = Prompt("Answer:")
_OTHER_TEXT = "\ue002"
# Items share work within a part only, but a part's picture features are in memory together.
_PART, _PART_WITH_FEATURES = 256, 16


def predict(job: Job[Inference]) -> None:
    score_options(job, LoadedModel(job))


def score_options(job: Job[Inference], model: LoadedModel) -> None:
    # Sorted, so that prompts which begin alike fall into one part.
    questions = sorted(model.records, key=lambda question: (question.image or "", model.prompts.text(question)))
    _write(job, model, questions, lambda one: (model.prompts.of(one), model.tokens(one) | model.features(one)))


def predict_from_options(job: Job[Inference]) -> None:
    """Without the item's prompt, shots, picture or signals."""
    model = LoadedModel(job)
    example = model.explainer.prompter.example(NO_CONTEXT, None, None)
    if (states := model.features(model.records[0]).get("text_states")) is not None:
        example["text_states"] = torch.zeros_like(states[:1])
    questions = sorted(model.records, key=lambda question: sorted(question.options))
    _write(job, model, questions, lambda _: (NO_CONTEXT, example))


def _write(
    job: Job[Inference],
    model: LoadedModel,
    questions: Sequence[Question],
    asked: Callable[[Question], tuple[Prompt, Example]],
) -> None:
    prompter = model.explainer.prompter

    @cache
    def words(prompt: Prompt) -> list[int]:
        return prompter.example(prompt, None, None)["input_ids"].tolist()

    def score(part: list[Question]) -> list[dict[str, list[float]]]:
        examples, starts, lengths = [], [], []
        for question in part:
            prompt, example = asked(question)
            # The item's own text follows the shots and the picture, so it is measured from the end.
            own = len(words(prompt)) - common_prefix(words(prompt), words(prompt._replace(text=_OTHER_TEXT)))
            for option in question.options:
                tokens = prompter.answer_ids(prompt, option)
                examples.append(continued(example, tokens))
                starts.append(int(example["prompt_length"]) - own)
                lengths.append(len(tokens))
                if (length := len(examples[-1]["input_ids"]) + SOFT_TOKENS) > prompter.context:
                    raise InputError(
                        f"record {question.id} ({question.context[:60]!r}) takes {length} tokens with an option, but "
                        f"the model reads at most {prompter.context}; shorten its text, or lower shots"
                    )
        found = zip(token_log_probabilities(model.explainer, examples, starts), lengths, strict=True)
        return [_scores(question, [next(found) for _ in question.options]) for question in part]

    size = _PART_WITH_FEATURES if job.step.inputs.keys() & {"vision", "signals"} else _PART
    scores = in_parts(job, {question.id: question for question in questions}, score, "items", size)
    picks = [highest(scores[question.id]["log_probability"]) for question in model.records]
    rows = [
        {"id": question.id, "prediction": described(question, [pick], "(a tie)"), **scores[question.id]}
        for question, pick in zip(model.records, picks, strict=True)
    ]
    pq.write_table(pa.Table.from_pylist(rows), job.output.folder / "predictions.parquet")
    job.output.meta["diagnostics"] = {"tie_share": picks.count(None) / len(picks)}


def _scores(question: Question, options: Sequence[tuple[Any, int]]) -> dict[str, list[float]]:
    """From each option's log-probabilities of the whole text's tokens, and how many of these are its own."""
    if not all(length and math.isfinite(tokens.sum()) for tokens, length in options):
        raise StepError(
            f"record {question.id}: an option has no tokens, or no finite likelihood; "
            "if the model was trained, lower training.learning_rate"
        )
    return {
        "log_probability": [float(tokens[-length:].sum()) for tokens, length in options],
        "mean_log_probability": [float(tokens.mean()) for tokens, _ in options],
    }
