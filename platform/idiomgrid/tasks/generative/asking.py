"""Asks a model behind an endpoint about every evaluated record."""

from pathlib import Path

from idiomgrid.models.endpoint.answers import Message, answer_chats, require_answers
from idiomgrid.models.prompt import Prompt
from idiomgrid.store.steps import Job
from idiomgrid.tasks.generative.inputs import EvaluatedItems
from idiomgrid.tasks.generative.outputs import write_predictions
from idiomgrid.tasks.generative.settings import EndpointPrediction


def chat_of(prompt: Prompt, picture: Path | None) -> list[Message]:
    messages = [Message("system", [prompt.system])] if prompt.system else []
    for question, answer in prompt.shots:
        messages += [Message("user", [question]), Message("assistant", [answer])]
    return [*messages, Message("user", [picture, prompt.text] if picture else [prompt.text])]


def ask(job: Job[EndpointPrediction]) -> None:
    settings, items = job.settings, EvaluatedItems(job)
    pictures = items.pictures if settings.sees_pictures else {}
    chats = [chat_of(items.prompts.of(record), pictures.get(record.id)) for record in items.records]
    answers = answer_chats(settings.endpoint, job.store, chats, max_pixels=settings.max_pixels, step=job.step.key)
    require_answers(answers)
    ids = [record.id for record in items.records]
    write_predictions(job.output, ids, [answer.text for answer in answers], [answer.cut_off for answer in answers])
