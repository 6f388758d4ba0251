"""Opens a cell's model, whatever runs it, and has it answer every evaluated record."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, TypeVar, cast

from idiomgrid.errors import StepError
from idiomgrid.models.interface import Model, Reply
from idiomgrid.models.methods import METHODS, GenerativeMethod
from idiomgrid.plugins import blaming
from idiomgrid.store.progress import in_parts
from idiomgrid.store.steps import Job
from idiomgrid.tasks.backends import BACKENDS
from idiomgrid.tasks.generative.inputs import EvaluatedItems
from idiomgrid.tasks.generative.outputs import write_predictions
from idiomgrid.tasks.generative.settings import Inference

T = TypeVar("T")


def blaming_plugins(job: Job[Inference], records: Sequence[Any] = ()) -> AbstractContextManager[None]:
    """Names a user's method or back end when it raises."""
    settings, origin = job.settings, METHODS.origin(job.settings.method)
    who = f"the method {settings.method}" if origin else f"the engine {settings.engine}"
    where = f", on one of the items {', '.join(record.id for record in records[:16])}," if records else ""
    return blaming(who + where, origin or settings.engine_source)


def open_model(job: Job[Inference]) -> Model:
    with blaming_plugins(job):
        return BACKENDS.named(job.settings.engine).open(job)


def own_answers(
    job: Job[Inference], items: EvaluatedItems, records: Sequence[Any], model: Model, read: Callable[[Any, Any], T]
) -> list[T]:
    """What the cell's method answers, where `job.settings.answering` is set.

    `read` takes a record and its answer, and raises TypeError or ValueError for an answer of the wrong kind.
    """
    answering = job.settings.answering
    assert answering
    with blaming_plugins(job, records):
        given = _method(job).answer(items.blinded(records), model, answering.options)
        answers = [] if given is None or isinstance(given, str) else list(given)
    who = f"the method {answering.method}"
    if len(answers) != len(records):
        raise StepError(
            f"{who} gave {len(answers)} answers for {len(records)} items, of which {records[0].id} is first"
        )
    found = []
    for record, answer in zip(records, answers, strict=True):
        try:
            found.append(read(record, answer))
        except (TypeError, ValueError) as error:
            raise StepError(f"{who} gave {answer!r:.60} for item {record.id}: {error}") from None
    return found


def predict(job: Job[Inference]) -> None:
    items = EvaluatedItems(job)
    longest_first = sorted(items.records, key=lambda record: -len(items.prompts.text(record)))
    with open_model(job) as model:

        def answer(records: list[Any]) -> list[tuple[str, bool, str | None]]:
            if job.settings.answering:
                texts: Sequence[str] = own_answers(job, items, records, model, _text)
            else:
                prompts = list(map(items.prompts.of, records))
                with blaming_plugins(job, records):
                    given = model.generate(prompts, max_new_tokens=job.settings.limits.max_new_tokens)
                    texts = [_text(*pair) for pair in zip(records, given, strict=True)]
            return [(reply, reply.cut_off, reply.refusal) for reply in map(Reply.of, texts)]

        by_id = {record.id: record for record in longest_first}
        answers = in_parts(job, by_id, answer, "answers", model.batch_size or len(by_id))
        job.output.meta |= _method(job).diagnose(items.blinded(items.records), model)
    write_predictions(job.output, {record.id: Reply(*answers[record.id]) for record in items.records})


def _text(record: Any, answer: Any) -> str:
    if not isinstance(answer, str):
        raise TypeError("an answer must be a text")
    return answer


def _method(job: Job[Inference]) -> GenerativeMethod:
    return cast(GenerativeMethod, METHODS.named(job.settings.method))
