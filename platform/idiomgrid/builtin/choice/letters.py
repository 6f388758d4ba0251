"""Has a model reply with an option's letter."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from idiomgrid.builtin.choice.answers import LETTERS
from idiomgrid.builtin.choice.likelihoods import prompt_of
from idiomgrid.builtin.choice.orders import orders
from idiomgrid.builtin.choice.picks import Row, row_of, write_rows
from idiomgrid.builtin.choice.questions import Question
from idiomgrid.models.interface import Prompt, Reply
from idiomgrid.store.progress import in_parts
from idiomgrid.store.steps import Job, Step
from idiomgrid.tasks.generative.inputs import EvaluatedItems
from idiomgrid.tasks.generative.predicting import blaming_plugins, open_model
from idiomgrid.tasks.generative.prompts import Prompts
from idiomgrid.tasks.generative.settings import Inference

BOTH_ORDERS = "letters"
"""The name of the step that asks in the given order and reversed, where the benchmark sets no format."""
_ASK = "Which of these follows best from the text above? Reply with its letter alone."


def lettered(options: Sequence[str]) -> str:
    return "\n".join(f"{letter}. {' '.join(option.split())}" for letter, option in zip(LETTERS, options, strict=False))


def prompts_of(step: Step, prompts: Prompts, question: Question) -> list[Prompt]:
    if step.name != BOTH_ORDERS:
        return [
            prompt_of(step, prompts, question, order) for order in orders(question, dict(step.settings)["protocol"])
        ]

    def turn(one: Question, way: int) -> tuple[str, str]:
        return f"{prompts.text(one)}\n\n{_ASK}\n{lettered(one.options[::way])}", LETTERS[: len(one.options)][::way][
            one.answer
        ]

    # The shots' options are reversed too, so that their letters favour no place.
    prompt, shots = prompts.of(question), prompts.shots(question)
    return [
        replace(prompt, parts=(*prompt.pictures, turn(question, way)[0]), shots=tuple(turn(one, way) for one in shots))
        for way in (1, -1)
    ]


def ask(job: Job[Inference]) -> None:
    items = EvaluatedItems(job)

    def row(question: Question, replies: Sequence[Reply]) -> Row:
        about = {
            "refusal": next((reply.refusal for reply in replies if reply.refusal), None),
            "cut_off": any(reply.cut_off for reply in replies),
        }
        if job.step.name == BOTH_ORDERS:
            return about | {"replies": replies}
        asked = zip(orders(question, job.settings.protocol), replies, strict=True)
        return about | row_of([{"order": order, "reply": reply} for order, reply in asked])

    def answer(part: list[Question]) -> list[Row]:
        each = [prompts_of(job.step, items.prompts, question) for question in part]
        with blaming_plugins(job, part):
            prompts, limit = [prompt for own in each for prompt in own], job.settings.limits.max_new_tokens
            replies = map(Reply.of, model.generate(prompts, max_new_tokens=limit))
            return [row(one, list(islice(replies, len(own)))) for one, own in zip(part, each, strict=True)]

    with open_model(job) as model:
        rows = in_parts(
            job, {one.id: one for one in items.records}, answer, "items", model.batch_size or len(items.records)
        )
    write_rows(job.output, items.records, rows, cut_off_share=sum(one["cut_off"] for one in rows.values()) / len(rows))
