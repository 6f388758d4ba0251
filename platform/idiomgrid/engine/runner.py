"""The runner answers requests on one model, which it opens once. It knows no task.

It drops the requests that it has answered already, puts those that begin alike side by side, hands them to the model
in large calls, and saves the responses in parts, so that a killed run loses little.
"""

import hashlib
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from idiomgrid.api.backend import BACKENDS
from idiomgrid.api.model import LogLikelihood, Prompt, Reply
from idiomgrid.api.requests import Generate, Likelihood, PairScore, Request, prompt_text
from idiomgrid.api.tasks.settings import Inference
from idiomgrid.errors import InputError, StepError
from idiomgrid.plugins import blaming
from idiomgrid.store.steps import Job

# A part is what the model gets in one call. It grows with the model's `batch_size`, which is hundreds on a GPU.
SMALLEST_BATCH = 16
BYTES_FOR_EACH_ROW = 1000
"""Scored texts are measured in bytes, since a script that the model does not know takes about one token for each."""
ROWS_FOR_EACH_PICTURE = 4
"""A part's pictures are fewer than a batch's rows, since their features fill the memory."""
_ITEMS_NAMED = 16


class Runner:
    """Answers the requests of any number of steps, one step after another, as long as they share a model."""

    def __init__(self) -> None:
        self.model: Any = None
        """A Model or a PairScorer, once a step has begun."""
        self._opened_to_generate = False
        self._responses: dict[Request, Any] = {}
        self._samples = Counter[Request]()
        self._job: Job[Inference]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: Any) -> None:
        self.close()

    def close(self) -> None:
        """Frees the model."""
        if self.model is not None:
            self.model.close()
        self.model = None

    def begin(self, job: Job[Inference]) -> None:
        """Makes the model ready for a step. Only the first step loads it."""
        self._job, self._samples = job, Counter()
        backend, generates = BACKENDS.named(job.settings.engine), job.settings.generates
        # A step that only scores lacks the settings with which a model generates.
        if generates and not self._opened_to_generate:
            self.close()
        with self._blaming_backend():
            if self.model is None:
                self.model, self._opened_to_generate = backend.open(job), generates
            else:
                backend.prepare(self.model, job)

    def answer(self, requests: Sequence[Request]) -> list[Any]:
        """The response to each request, at once."""
        specified = [self._specified(request) for request in requests]
        self._ask(specified)
        return [self._responses[request] for request in specified]

    def answer_in_parts(self, requests: Mapping[str, Sequence[Request]], unit: str) -> dict[str, list[Any]]:
        """The responses to each item's requests. Shows progress, and goes on where a killed run has stopped.

        Args:
            requests: By the item's id.
            unit: What the progress counts. Each call within one step needs its own.
        """
        specified = {item: [self._specified(request) for request in own] for item, own in requests.items()}
        askers: dict[Request, str] = {}
        for item, own in specified.items():
            askers |= dict.fromkeys(own, item)
        if any(isinstance(request, Generate) and request.schema for request in askers):
            # A reply that fits no schema must be asked for again, so it may lie in no saved part. The store keeps the
            # good ones anyway, as it does all that a server answers.
            self._ask(list(askers), list(askers.values()))
            return {item: [self._responses[request] for request in own] for item, own in specified.items()}
        groups = _by_prompt(list(askers))

        def answer_part(part: list[list[Request]]) -> list[list[Any]]:
            asked = [request for group in part for request in group]
            self._ask(asked, [askers[request] for request in asked])
            return [[_as_json(self._responses[request]) for request in group] for group in part]

        generates = any(isinstance(request, Generate) for request in askers)
        prompts, sizes = [group[0].prompt for group in groups.values()], list(map(_bytes, groups.values()))
        saved = self._job.in_parts(groups, answer_part, unit, self.part_size(prompts, sizes, generates=generates))
        for name, group in groups.items():
            for request, response in zip(group, saved[name], strict=True):
                self._responses.setdefault(request, _from_json(request, response))
        return {item: [self._responses[request] for request in own] for item, own in specified.items()}

    def part_size(self, prompts: Sequence[Prompt], sizes: Sequence[int], *, generates: bool) -> int:
        """How many of the prompts make one call. `sizes` are their bytes, with those of their continuations."""
        if not self.model.batch_size or not prompts:
            return max(len(prompts), 1)
        if generates:
            return int(self.model.batch_size)
        rows = max(self.model.batch_size, SMALLEST_BATCH)
        count = rows * BYTES_FOR_EACH_ROW * len(prompts) / max(sum(sizes), 1)
        picture_sets = {frozenset(prompt.pictures) for prompt in prompts if prompt.pictures}
        if picture_sets:
            most_sets = max(rows // ROWS_FOR_EACH_PICTURE, SMALLEST_BATCH)
            count = min(count, most_sets * len(prompts) / len(picture_sets))
        return math.ceil(count)

    def _specified(self, request: Request) -> Request:
        """With the benchmark's limit filled in. Above temperature 0, each repeat within a step is another sample."""
        if not isinstance(request, Generate):
            return request
        settings = self._job.settings
        if request.max_new_tokens is None:
            request = replace(request, max_new_tokens=settings.limits.max_new_tokens)
        is_sampled = settings.samples if request.temperature is None else request.temperature > 0
        if not is_sampled:
            return request
        self._samples[request] += 1
        return replace(request, sample=self._samples[request])

    def _ask(self, requests: Sequence[Request], items: Sequence[str] = ()) -> None:
        """Has the model answer those that are new, in one call for each kind."""
        alike: dict[object, list[Any]] = defaultdict(list)
        for request in dict.fromkeys(requests):
            if request not in self._responses:
                alike[_kind(request)].append(request)
        named = ", ".join(list(dict.fromkeys(items))[:_ITEMS_NAMED])
        where = f", on one of the items {named}," if named else ""
        for batch in alike.values():
            with self._blaming_backend(where):
                self._responses.update(zip(batch, self._call(batch, where), strict=True))

    def _call(self, batch: Sequence[Any], where: str) -> Sequence[Any]:
        engine = f"the engine {self._job.settings.engine}{where}"
        calls: dict[type, tuple[str, Callable[[Sequence[Any]], Sequence[Any]]]] = {
            Generate: ("generate", self._generate),
            Likelihood: ("loglikelihood", self._loglikelihood),
            PairScore: ("score_pairs", self._score_pairs),
        }
        method, call = calls[type(batch[0])]
        if not hasattr(self.model, method):
            raise StepError(f"{engine} cannot answer a request of the kind {type(batch[0]).__name__}")
        responses = list(call(batch))
        if len(responses) != len(batch):
            raise StepError(f"{engine} gave {len(responses)} responses to {len(batch)} requests")
        if isinstance(batch[0], Generate):
            if not all(isinstance(response, str) for response in responses):
                raise StepError(f"{engine} gave an answer that is no text")
            return list(map(Reply.of, responses))
        if not all(map(math.isfinite, responses)):
            raise StepError(f"{engine} gave no finite score; if the model was trained, lower training.learning_rate")
        return [LogLikelihood(response, getattr(response, "per_token", None)) for response in responses]

    def _generate(self, batch: Sequence[Generate]) -> Sequence[str]:
        first = batch[0]
        options: dict[str, Any] = {"max_new_tokens": first.max_new_tokens}
        if first.temperature is not None:
            options["temperature"] = first.temperature
        if first.schema:
            return self._generate_json(batch, options)
        if first.stop:
            options["stop"] = first.stop
        try:
            return list(self.model.generate([request.prompt for request in batch], **options))
        except InputError as error:
            # A prompt that is too long is refused before anything is generated.
            if not first.optional:
                raise
            if len(batch) == 1:
                return [Reply(refusal=str(error))]
        middle = len(batch) // 2
        return [*self._generate(batch[:middle]), *self._generate(batch[middle:])]

    def _generate_json(self, batch: Sequence[Generate], options: Mapping[str, Any]) -> Sequence[str]:
        if not hasattr(self.model, "generate_json"):
            raise StepError(f"the engine {self._job.settings.engine} cannot hold a reply to a schema")
        if batch[0].stop:
            raise StepError("a request with a schema cannot have stop strings too")
        return list(self.model.generate_json([request.prompt for request in batch], batch[0].schema, **options))

    def _loglikelihood(self, batch: Sequence[Likelihood]) -> Sequence[float]:
        fitted: dict[tuple[str, tuple[Prompt, ...]], str] = {}
        pairs = []
        for request in batch:
            text, limits = request.continuation, request.cut_to_fit
            if limits and (text, limits) not in fitted:
                fitted[text, limits] = self.model.fitted(text, limits)
            pairs.append((request.prompt, fitted[text, limits] if limits else text))
        distinct = list(dict.fromkeys(pairs))
        values = list(self.model.loglikelihood(distinct))
        if len(values) != len(distinct):
            return values
        by_pair = dict(zip(distinct, values, strict=True))
        return [by_pair[pair] for pair in pairs]

    def _score_pairs(self, batch: Sequence[PairScore]) -> Sequence[float]:
        return list(self.model.score_pairs([(request.prompt, request.option) for request in batch]))

    def _blaming_backend(self, where: str = "") -> AbstractContextManager[None]:
        """Names a user's back end when it raises or, failing that, the user's method that has changed the model."""
        settings = self._job.settings
        if settings.method_source and not settings.engine_source:
            return blaming(f"the method {settings.method}{where}", settings.method_source)
        return blaming(f"the engine {settings.engine}{where}", settings.engine_source)


def _kind(request: Request) -> object:
    """Requests of one kind go into one call."""
    if isinstance(request, Generate):
        return request.max_new_tokens, request.temperature, request.stop, request.optional, request.schema
    return type(request)


def _by_prompt(requests: Sequence[Request]) -> dict[str, list[Request]]:
    """The requests of each prompt, under a name that is the same in every run and on every machine.

    Prompts to score are sorted, so that those which begin alike fall into one part and share that work. Prompts to
    continue go from the longest to the shortest, so that a batch has little padding.
    """
    groups: dict[tuple[Prompt, object], list[Request]] = defaultdict(list)
    for request in requests:
        # A prompt that is about no item may be followed by every item's options, which are too many for one part.
        is_shared = isinstance(request, Likelihood) and bool(request.prompt.subject or request.prompt.pictures)
        groups[request.prompt, None if is_shared else request].append(request)
    ordered = [sorted(group, key=_content) for group in groups.values()]

    def place(group: list[Request]) -> tuple[int, list[str], str]:
        first = group[0]
        length = len(prompt_text(first.prompt)) if isinstance(first, Generate) else 0
        return -length, sorted(picture.name for picture in first.prompt.pictures), _content(first)

    named: dict[str, list[Request]] = {}
    for group in sorted(ordered, key=place):
        name = hashlib.sha256("\0".join(map(_content, group)).encode()).hexdigest()[:24]
        # Two files of one name make two requests of one content.
        named[f"{name} {len(named)}" if name in named else name] = group
    return named


def _content(request: Request) -> str:
    """A request as text, with its prompt's words first. A picture's file is named after its content."""
    rest = {name: value for name, value in vars(request).items() if name != "prompt"}
    return f"{prompt_text(request.prompt)}\0{_portable([request.prompt, rest])}"


def _portable(value: Any) -> Any:
    if isinstance(value, Path):
        return value.name
    if isinstance(value, Prompt):
        return _portable(vars(value))
    if isinstance(value, dict):
        return _portable(list(value.values()))
    if isinstance(value, list | tuple):
        return [_portable(entry) for entry in value]
    return value


def _bytes(group: Sequence[Request]) -> int:
    """Shots are left out, since all prompts share them."""
    endings = [getattr(request, "continuation", None) or getattr(request, "option", "") for request in group]
    texts = [*group[0].prompt.texts, *(ending for ending in endings if isinstance(ending, str))]
    return sum(len(text.encode()) for text in texts)


def _as_json(response: Any) -> list[Any]:
    if isinstance(response, Reply):
        return [str(response), response.cut_off, response.refusal]
    return [float(response), response.per_token]


def _from_json(request: Request, fields: Sequence[Any]) -> Any:
    return Reply(*fields) if isinstance(request, Generate) else LogLikelihood(*fields)
