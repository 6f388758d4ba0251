"""Asks a model behind an endpoint for an option's letter, with the options in their order and then reversed."""

import re
from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.parquet as pq

from idiomgrid.builtin.choice.answers import LETTERS, Written
from idiomgrid.builtin.choice.picks import Pick, described
from idiomgrid.builtin.choice.questions import Question
from idiomgrid.models.interface import Prompt, Reply
from idiomgrid.store.steps import Job
from idiomgrid.tasks.generative.inputs import EvaluatedItems
from idiomgrid.tasks.generative.predicting import open_model
from idiomgrid.tasks.generative.settings import Inference

_ORDERS = (1, -1)
_ASK = "Which of these follows best from the text above? Reply with its letter alone."
# "A" and "I" are words too, so a letter counts only where nothing but punctuation follows it, or it is announced.
_FORMS = (
    re.compile(r"\A\W*([A-Za-z])\W*\Z"),
    re.compile(r"(?i:answer|choice|option|letter)(?i: is| would be)?[\s:*(\[\"'{]+([A-Z])(?=[^\w\s']|[ \t]*$)", re.M),
    re.compile(r"\A[\s*(\[]*([A-Z])(?:[.):\]*]|[ \t]*\n| - )"),
    re.compile(r"(?i:answer)(?i: is| would be)?[\s:]+([A-Z]) (?:because|since|as)\b"),
    re.compile(r"\n\W*([A-Z])\W*\Z"),
)


def read_letter(reply: str, options: Sequence[str]) -> Pick:
    """None where the reply names no option, or several in one way."""
    for form in _FORMS:
        if named := {LETTERS.index(letter.upper()) for letter in form.findall(reply)} & set(range(len(options))):
            return named.pop() if len(named) == 1 else None
    return Written("", reply.strip(), options).by_text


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
    prompts = [_prompt(items, question, order) for question in items.records for order in _ORDERS]
    with open_model(job) as model:
        answers = list(map(Reply.of, model.generate(prompts, max_new_tokens=job.settings.limits.max_new_tokens)))
    rows, waiting = [], iter(answers)
    for question in items.records:
        replies, picks = [str(next(waiting)) for _ in _ORDERS], []
        for order, reply in zip(_ORDERS, replies, strict=True):
            place = read_letter(reply, question.options[::order])
            picks.append(None if place is None else range(len(question.options))[::order][place])
        prediction = described(question, picks, "(no option)")
        rows.append({"id": question.id, "prediction": prediction, "picks": picks, "replies": replies})
    pq.write_table(pa.Table.from_pylist(rows), job.output.folder / "predictions.parquet")
    job.output.meta["diagnostics"] = {
        "cut_off_share": sum(answer.cut_off for answer in answers) / len(answers),
        "order_changes_share": sum(len(set(row["picks"])) > 1 for row in rows) / len(rows),
    }
