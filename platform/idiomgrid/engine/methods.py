"""Runs a method that answers in its own way. Its calls go through the runner, and are kept with their items."""

from collections.abc import Sequence
from typing import Any, cast

from idiomgrid.api.inquiry import Row
from idiomgrid.api.method import METHODS, GenerativeMethod
from idiomgrid.api.model import Model, PromptLike, Reply
from idiomgrid.api.requests import Call, Generate, Likelihood, Request, ScoredText, prompt_text
from idiomgrid.api.tasks.inputs import EvaluatedItems
from idiomgrid.api.tasks.settings import Inference
from idiomgrid.engine.attribution import calls_of_each
from idiomgrid.engine.results import as_example
from idiomgrid.engine.runner import Runner
from idiomgrid.engine.scoring.stored import CALLS_COLUMN
from idiomgrid.errors import StepError
from idiomgrid.plugins import blaming
from idiomgrid.store.steps import Job


class RecordingModel(Model):
    """The Model that a method's `answer` is handed."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self.batch_size = runner.model.batch_size
        self.batches: list[list[Call]] = []
        """The calls so far: a list for each time that the method asked."""

    def generate(
        self,
        prompts: Sequence[PromptLike],
        *,
        max_new_tokens: int = 128,
        temperature: float | None = None,
        stop: Sequence[str] = (),
    ) -> list[Reply]:
        return self._answer([Generate(prompt, max_new_tokens, temperature, stop) for prompt in prompts])

    def loglikelihood(self, pairs: Sequence[tuple[PromptLike, str]]) -> list[ScoredText]:
        requests = [Likelihood(prompt, continuation) for prompt, continuation in pairs]
        values = self._answer(requests)
        return [ScoredText.of(value, request.continuation) for request, value in zip(requests, values, strict=True)]

    def fitted(self, continuation: str, prompts: Sequence[PromptLike]) -> str:
        return str(self._runner.model.fitted(continuation, prompts))

    def text(self, prompt: PromptLike, continuation: str | None = None) -> str | None:
        return cast(str | None, self._runner.model.text(prompt, continuation))

    def __getattr__(self, name: str) -> Any:
        # A method that has changed the network may want it back.
        return getattr(self._runner.model, name)

    def _answer(self, requests: Sequence[Request]) -> list[Any]:
        responses = self._runner.answer(requests)
        self.batches.append(list(map(Call, requests, responses)))
        return responses


def method_results(job: Job[Inference], items: EvaluatedItems, runner: Runner) -> tuple[list[Row], list[str]]:
    """Each item's result from the method's `answer`, with its calls; and the first item's requests."""
    answering, inquiry = job.settings.answering, job.settings.inquiry
    assert answering
    method, who = cast(GenerativeMethod, METHODS.named(answering.method)), f"the method {answering.method}"

    def answer_part(records: list[Any]) -> list[tuple[Row, list[str]]]:
        model, blinded = RecordingModel(runner), items.blinded(records)
        with blaming(f"{who}, on one of the items {', '.join(one.id for one in records[:16])},", answering.source):
            given = method.answer(blinded, model, answering.options)
            answers = [] if given is None or isinstance(given, str) else list(given)
        if len(answers) != len(records):
            first = records[0].id
            raise StepError(f"{who} gave {len(answers)} answers for {len(records)} items, of which {first} is first")
        results: list[tuple[Row, list[str]]] = []
        for record, answer, calls in zip(records, answers, calls_of_each(blinded, model.batches), strict=True):
            try:
                result = inquiry.read_method_answer(record, answer)
            except (TypeError, ValueError) as error:
                raise StepError(f"{who} gave {answer!r:.60} for item {record.id}: {error}") from None
            example = as_example(calls, runner.model) if record is items.records[0] else []
            results.append(({**result, CALLS_COLUMN: list(map(_as_stored, calls))}, example))
        return results

    # Long prompts go together, so that a batch has little padding.
    records = sorted(items.records, key=lambda record: -len(items.prompts.text(record)))
    prompts = list(map(items.prompts.of, records))
    sizes = [len("".join([record.text, *getattr(record, "options", ())]).encode()) for record in records]
    size = runner.part_size(prompts, sizes, generates=inquiry.generates)
    found = job.in_parts({record.id: record for record in records}, answer_part, "the method's answers", size)
    return [found[record.id][0] for record in items.records], found[items.records[0].id][1]


def _as_stored(call: Call) -> dict[str, Any]:
    is_scored = isinstance(call.request, Likelihood)
    return {
        "kind": "loglikelihood" if is_scored else "generate",
        "prompt": prompt_text(call.request.prompt),
        "continuation": getattr(call.request, "continuation", None),
        "reply": None if is_scored else str(call.response),
        "log_likelihood": float(call.response) if is_scored else None,
    }
