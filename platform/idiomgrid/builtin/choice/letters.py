"""Has a model reply with an option's letter."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from idiomgrid.builtin.choice.answers import LETTERS
from idiomgrid.builtin.choice.likelihoods import prompt_of
from idiomgrid.builtin.choice.orders import Order, given_order, orders, reordered, reversed_order
from idiomgrid.builtin.choice.picks import write_rows
from idiomgrid.builtin.choice.questions import Question
from idiomgrid.builtin.choice.trials import Row, Trial, pick_of, row_of
from idiomgrid.errors import InputError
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
_ASK_AGAIN = "Your reply does not say which one option you chose. Give only its letter."


def lettered(options: Sequence[str]) -> str:
    return "\n".join(f"{letter}. {' '.join(option.split())}" for letter, option in zip(LETTERS, options, strict=False))


def _orders(step: Step, question: Question) -> list[Order]:
    if step.name != BOTH_ORDERS:
        return orders(question, dict(step.settings)["protocol"])
    given, backwards = given_order(question), reversed_order(question)
    return [given] if given == backwards else [given, backwards]


def prompts_of(step: Step, prompts: Prompts, question: Question) -> list[Prompt]:
    if step.name != BOTH_ORDERS:
        return [prompt_of(step, prompts, question, order) for order in _orders(step, question)]

    def turn(one: Question, order: Order) -> tuple[str, str]:
        shown = reordered(one, order)
        return f"{prompts.text(one)}\n\n{_ASK}\n{lettered(shown.options)}", LETTERS[shown.answer]

    # The shots' options are reversed too, so that their letters favour no place.
    prompt, found = prompts.of(question), []
    for order_of in (given_order, reversed_order)[: len(_orders(step, question))]:
        shots = tuple(turn(shot, order_of(shot)) for shot in prompts.shots(question))
        found.append(replace(prompt, parts=(*prompt.pictures, turn(question, order_of(question))[0]), shots=shots))
    return found


def asked_again(prompt: Prompt, reply: str) -> Prompt:
    """The next turn after a reply that names no option. It repeats the question, as shots lose their pictures."""
    first_turn = ("\n".join(prompt.texts), reply)
    first_text = prompt.parts.index(prompt.texts[0])
    parts = list(prompt.parts)
    parts[first_text] = f"{_ASK_AGAIN}\n\n{parts[first_text]}"
    return replace(prompt, parts=tuple(parts), shots=(*prompt.shots, first_turn))


def ask(job: Job[Inference]) -> None:
    items, limit = EvaluatedItems(job), job.settings.limits.max_new_tokens

    def trial(question: Question, order: Order, prompt: Prompt, reply: Reply) -> Trial:
        first = Trial(order, reply=reply)
        if not reply.strip() or pick_of(question, first) is not None:
            return first
        try:
            return replace(first, second_reply=model.generate([asked_again(prompt, reply)], max_new_tokens=limit)[0])
        except InputError:  # The model's context has no room for another turn.
            return first

    def row(question: Question, prompts: Sequence[Prompt], replies: Sequence[Reply]) -> Row:
        trials = [trial(question, *one) for one in zip(_orders(job.step, question), prompts, replies, strict=True)]
        return row_of(question, trials) | {
            "refusal": next((reply.refusal for reply in replies if reply.refusal), None),
            "cut_off": any(reply.cut_off for reply in replies),
            "both_orders": job.step.name == BOTH_ORDERS,
        }

    def answer(part: list[Question]) -> list[Row]:
        each = [prompts_of(job.step, items.prompts, question) for question in part]
        with blaming_plugins(job, part):
            replies = map(Reply.of, model.generate([prompt for own in each for prompt in own], max_new_tokens=limit))
            return [row(one, own, list(islice(replies, len(own)))) for one, own in zip(part, each, strict=True)]

    with open_model(job) as model:
        rows = in_parts(
            job, {one.id: one for one in items.records}, answer, "items", model.batch_size or len(items.records)
        )
    write_rows(job.output, items.records, rows)
