"""Asks a model that gives no likelihoods for an option's letter, with the options in their order and then reversed."""

from collections.abc import Sequence
from dataclasses import replace

from idiomgrid.builtin.choice.answers import LETTERS
from idiomgrid.builtin.choice.picks import write_rows
from idiomgrid.builtin.choice.questions import Question
from idiomgrid.models.interface import Prompt, Reply
from idiomgrid.store.steps import Job
from idiomgrid.tasks.generative.inputs import EvaluatedItems
from idiomgrid.tasks.generative.predicting import open_model
from idiomgrid.tasks.generative.settings import Inference

_ASK = "Which of these follows best from the text above? Reply with its letter alone."


def _lettered(text: str, options: Sequence[str]) -> str:
    lines = [f"{letter}. {' '.join(option.split())}" for letter, option in zip(LETTERS, options, strict=False)]
    return "\n".join([text, "", _ASK, *lines])


def _prompt(items: EvaluatedItems, question: Question, order: int) -> Prompt:
    """The shots' options are reversed too, so that their letters favour no place."""
    shots = tuple(
        (_lettered(items.prompts.text(shot), shot.options[::order]), LETTERS[: len(shot.options)][::order][shot.answer])
        for shot in items.prompts.shots(question)
    )
    prompt = items.prompts.of(question)
    return replace(
        prompt, parts=(*prompt.pictures, _lettered(prompt.texts[-1], question.options[::order])), shots=shots
    )


def ask(job: Job[Inference]) -> None:
    items = EvaluatedItems(job)
    prompts = [_prompt(items, question, order) for question in items.records for order in (1, -1)]
    with open_model(job) as model:
        replies = list(map(Reply.of, model.generate(prompts, max_new_tokens=job.settings.limits.max_new_tokens)))
    rows = {
        question.id: {"replies": [str(first), str(second)], "refusal": first.refusal or second.refusal}
        for question, first, second in zip(items.records, replies[::2], replies[1::2], strict=True)
    }
    cut_off, refused = sum(one.cut_off for one in replies), sum(bool(row["refusal"]) for row in rows.values())
    write_rows(job.output, items.records, rows, cut_off_share=cut_off / len(replies), refused=refused)
