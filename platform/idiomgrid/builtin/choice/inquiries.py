"""The ways in which a model is asked to choose: by likelihood, in a reply, or by an encoder's scores."""

import math
from collections.abc import Sequence
from dataclasses import replace
from enum import Enum
from itertools import islice
from statistics import fmean
from typing import Annotated, Any, ClassVar, Self

from idiomgrid import UNHASHED, Call, Generate, Inquiry, Items, Likelihood, PairScore, Prompt, digest
from idiomgrid.builtin.choice import letters, trials
from idiomgrid.builtin.choice.answers import LETTERS
from idiomgrid.builtin.choice.orders import Order, given_order, reordered, reversed_order, rotations
from idiomgrid.builtin.choice.protocol import ChoiceProtocol
from idiomgrid.builtin.choice.questions import Question
from idiomgrid.builtin.choice.trials import Row, Trial, pick_of, row_of, trials_of

NO_CONTEXT = Prompt((letters.CUE,), subject="")
PRIOR_ROWS = 100
Request = Generate | Likelihood | PairScore


class Shown(Enum):
    """How much of each question the model sees. A floor leaves a part out."""

    EVERYTHING = "everything"
    NO_PICTURE = "no picture"
    OPTIONS_ONLY = "options only"


class ChoiceInquiry(Inquiry):
    """Each question's result is a list of trials."""

    in_every_wording: ClassVar[bool] = True
    title: ClassVar[str]
    """Its name where the whole question is shown."""
    shown: Annotated[Shown, UNHASHED] = Shown.EVERYTHING
    """It is hashed as a part of the name."""

    @property
    def name(self) -> str:
        return self.title if self.shown is Shown.EVERYTHING else self.shown.value

    def showing(self, shown: Shown) -> Self:
        """The same way of asking, with a part of each question left out."""
        return self.model_copy(update={"shown": shown})

    def orders(self, question: Question, items: Items) -> list[Order]:
        """Every rotation where the prompt shows the options, and otherwise the given order alone."""
        return rotations(question) if items.once(_protocol).rotates else [given_order(question)]

    def prompt(self, question: Question, order: Order, items: Items) -> Prompt:
        """The prompt for the question with its options in one order."""
        question = reordered(question, order)
        if self.shown is Shown.EVERYTHING:
            return items.prompts.of(question)
        if self.shown is Shown.NO_PICTURE:
            prompt = items.prompts.of(question)
            return replace(prompt, parts=tuple(prompt.texts))
        if not items.once(_protocol).rotates:
            return NO_CONTEXT
        blank: dict[str, Any] = {"context": "", "idiom": None, "image": None, "columns": {}}
        return replace(items.prompts.of(question.model_copy(update=blank)), shots=())

    def read_method_answer(self, record: Question, answer: Any) -> Row:
        values = [] if isinstance(answer, str) else list(answer)
        if len(values) != len(record.options) or not all(map(math.isfinite, values)):
            raise ValueError(f"an answer must be a finite number for each of the {len(record.options)} options")
        trial = Trial(given_order(record), scores=list(map(float, values)))
        # Likelihoods that come back as the model gave them can be normalised like any others.
        if all(hasattr(value, "text") for value in values):
            texts = tuple(value.text.strip() for value in values)
            trial = replace(
                trial,
                log_probability=trial.scores,
                mean_log_probability=[value.per_token for value in values],
                continuations=None if texts == tuple(record.options) else texts,
            )
        return row_of(record, [trial], listed=False)

    def join_wordings(self, record: Question, results: Sequence[Row]) -> Row:
        joined = []
        for wording, result in enumerate(results):
            joined += [replace(trial, prompt=wording) for trial in trials_of(record, result)]
        row = row_of(record, joined)
        row["refusal"] = next(filter(None, (result.get("refusal") for result in results)), None)
        row["cut_off"] = any(result.get("cut_off") for result in results)
        if "calls" in results[0]:
            row["calls"] = [call for result in results for call in result.get("calls") or ()]
        return row

    def diagnostics(self, records: Sequence[Question], results: Sequence[Row]) -> dict[str, float]:
        return trials.diagnostics(records, results)


class ByLikelihood(ChoiceInquiry):
    """Scores each option's text, or its letter, as the continuation of the prompt."""

    title: ClassVar[str] = "likelihoods"
    generates: ClassVar[bool] = False

    def requests(self, record: Question, items: Items) -> list[Request]:
        requests: list[Request] = []
        for order in self.orders(record, items):
            prompt, shown = self.prompt(record, order, items), reordered(record, order)
            for option in range(len(order)):
                # The continuation is what the model would be taught if this option were the right one.
                as_right = shown.model_copy(update={"answer": order.index(option)})
                continuation = f" {as_right.description}" if prompt is NO_CONTEXT else items.prompts.target(as_right)
                requests.append(Likelihood(prompt, continuation))
        return requests

    def read(self, record: Question, calls: Sequence[Call], items: Items) -> Row:
        protocol, responses = items.once(_protocol), (call.response for call in calls)
        found = []
        for order in self.orders(record, items):
            values = list(islice(responses, len(order)))
            means = None if protocol.lettered else [value.per_token for value in values]
            found.append(Trial(order, log_probability=list(map(float, values)), mean_log_probability=means))
        return row_of(record, found, listed=protocol.rotates)


class LabelPriors(ChoiceInquiry):
    """Where all items have the same options: each one's mean log-probability over some train rows of the language.

    Their answers are not read. A language without train rows takes its evaluated rows.
    """

    title: ClassVar[str] = "prior"
    generates: ClassVar[bool] = False

    def requests(self, record: Question, items: Items) -> list[Request]:
        """All items of a language ask the same, which the runner answers once."""
        return [request for _, request in items.once(_prior_requests)[record.language]]

    def read(self, record: Question, calls: Sequence[Call], items: Items) -> Row:
        values: dict[str, list[float]] = {option: [] for option in record.options}
        for (label, _), call in zip(items.once(_prior_requests)[record.language], calls, strict=True):
            values[label].append(call.response)
        means = [fmean(values[option]) for option in record.options]
        return row_of(record, [Trial(given_order(record), log_probability=means)], listed=False)


def _prior_requests(items: Items) -> dict[str, list[tuple[str, Request]]]:
    """For each language, the requests about its sample of rows, each with the label that it scores."""
    found: dict[str, list[tuple[str, Request]]] = {}
    for language, labels in {question.language: set(question.options) for question in items.records}.items():
        train, evaluated = (
            [question for question in rows if (question.language, set(question.options)) == (language, labels)]
            for rows in (items.train, items.records)
        )
        found[language] = []
        shuffled = sorted(train or evaluated, key=lambda question: digest([0, question.id]))
        for question in shuffled[:PRIOR_ROWS]:
            found[language] += zip(question.options, ByLikelihood().requests(question, items), strict=True)
    return found


class ByReply(ChoiceInquiry):
    """Shows the lettered options, and reads the option that the model's reply names."""

    title: ClassVar[str] = "replies"

    def requests(self, record: Question, items: Items) -> list[Request]:
        return [Generate(self.prompt(record, order, items)) for order in self.orders(record, items)]

    def follow_up(self, record: Question, calls: Sequence[Call], items: Items) -> list[Request]:
        """Asks once more, for the letter alone, after each reply that names no option."""
        orders = self.orders(record, items)
        if len(calls) > len(orders):
            return []
        unread = [call for order, call in zip(orders, calls, strict=True) if _is_unread(record, order, call.response)]
        return [Generate(letters.asked_again(call.request.prompt, call.response), optional=True) for call in unread]

    def read(self, record: Question, calls: Sequence[Call], items: Items) -> Row:
        orders, responses = self.orders(record, items), [call.response for call in calls]
        replies, second_replies = responses[: len(orders)], iter(responses[len(orders) :])
        found = []
        for order, reply in zip(orders, replies, strict=True):
            second_reply = str(next(second_replies)) if _is_unread(record, order, reply) else None
            found.append(Trial(order, reply=str(reply), second_reply=second_reply))
        return row_of(record, found) | {
            "refusal": next((reply.refusal for reply in replies if reply.refusal), None),
            "cut_off": any(reply.cut_off for reply in replies),
        }


def _is_unread(question: Question, order: Order, reply: str) -> bool:
    """An empty reply is a refusal, which a second turn cannot follow."""
    return bool(reply.strip()) and pick_of(question, Trial(order, reply=reply)) is None


class InBothOrders(ByReply):
    """For an endpoint without likelihoods, where the benchmark sets no format: the given order, and its reverse."""

    title: ClassVar[str] = "letters"

    def orders(self, question: Question, items: Items) -> list[Order]:
        given, backwards = given_order(question), reversed_order(question)
        return [given] if given == backwards else [given, backwards]

    def prompt(self, question: Question, order: Order, items: Items) -> Prompt:
        # The shots' options are reversed too, so that their letters favour no place.
        order_of = given_order if order == given_order(question) else reversed_order

        def turn(asked: Question) -> tuple[str, str]:
            shown = reordered(asked, order_of(asked))
            text = f"{items.prompts.text(asked)}\n\n{letters.WHICH_FOLLOWS}\n{letters.lettered(shown.options)}"
            return text, LETTERS[shown.answer]

        prompt, shots = items.prompts.of(question), items.prompts.shots(question)
        return replace(prompt, parts=(*prompt.pictures, turn(question)[0]), shots=tuple(map(turn, shots)))

    def read(self, record: Question, calls: Sequence[Call], items: Items) -> Row:
        return {**super().read(record, calls, items), "both_orders": True}


class ByEncoder(ChoiceInquiry):
    """Has an encoder score the question with each option."""

    title: ClassVar[str] = "option scores"
    generates: ClassVar[bool] = False

    def requests(self, record: Question, items: Items) -> list[Request]:
        # The question's own pictures come first, and then those of its options.
        pictures = items.prompts.of(record).pictures
        own_pictures, option_pictures = pictures[: len(record.images)], pictures[len(record.images) :]
        text = "" if self.shown is Shown.OPTIONS_ONLY else items.prompts.text(record)
        prompt = Prompt((*own_pictures, text) if self.shown is Shown.EVERYTHING else (text,))
        return [PairScore(prompt, option) for option in option_pictures or record.options]

    def read(self, record: Question, calls: Sequence[Call], items: Items) -> Row:
        scores = [float(call.response) for call in calls]
        return row_of(record, [Trial(given_order(record), scores=scores)], listed=False)


def _protocol(items: Items) -> ChoiceProtocol:
    return ChoiceProtocol.of(items.protocol)
