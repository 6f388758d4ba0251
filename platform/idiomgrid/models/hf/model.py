"""The Model that transformers runs in this process."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, lru_cache, partial
from typing import Any, Self

from idiomgrid.api.method import AdaptedModel
from idiomgrid.api.model import LogLikelihood, Prompt, PromptLike, Reply
from idiomgrid.compute.ahead import map_ahead
from idiomgrid.compute.device import default_device
from idiomgrid.compute.out_of_memory import ShrinkingBatches
from idiomgrid.errors import InputError, StepError
from idiomgrid.models.hf.backbones import without_pixels
from idiomgrid.models.hf.building import pretrained_network
from idiomgrid.models.hf.decoding import Decoding
from idiomgrid.models.hf.examples import SOFT_TOKENS, TOKEN_KEYS, Example
from idiomgrid.models.hf.features import Features
from idiomgrid.models.hf.generative_model import GenerativeModel
from idiomgrid.models.hf.likelihood import continued, token_log_probabilities
from idiomgrid.models.prefix_tree import common_prefix
from idiomgrid.spec.base import Checkpoint, digest
from idiomgrid.spec.generative import Architecture, Generation, Pictures, PromptLayout
from idiomgrid.spec.training import Precision

_OTHER_TEXT = "\ue002"
# A GPU's step takes hardly longer for hundreds of rows than for one. The number is halved until the rows fit.
_ROWS_AT_ONCE = {"cpu": 16, "cuda": 512}
_REMEMBERED_PROMPTS = 4096


class LocalModel(AdaptedModel):
    """A cell's network, which answers in batches that shrink until they fit."""

    def __init__(
        self,
        network: GenerativeModel,
        features: Features,
        generation: Generation,
        *,
        temperature: float = 0.0,
        seed: int = 0,
        is_trained: bool = False,
    ) -> None:
        """A trained model has learnt to answer at once, so it is not left to reason."""
        self.network, self.features, self._prompter = network.to(default_device()).eval(), features, network.prompter
        self.batch_size: int = generation.batch_size or _ROWS_AT_ONCE[default_device().type]
        self._generation, self._temperature, self._seed, self._trained = generation, temperature, seed, is_trained
        self._batches = ShrinkingBatches(self.batch_size)
        self._samples: Counter[str] = Counter()
        self._tokens = lru_cache(maxsize=_REMEMBERED_PROMPTS)(self._tokenise)
        network.merge_lora()

    @classmethod
    def pretrained(
        cls, checkpoint: Checkpoint, precision: Precision, layout: PromptLayout, generation: Generation
    ) -> Self:
        """A checkpoint as it is, outside any cell."""
        architecture = Architecture(
            backbone=checkpoint, pictures=Pictures(), precision=precision, variant="", layout=layout
        )
        return cls(pretrained_network(architecture), Features(architecture), generation)

    @property
    def features(self) -> Features:
        """Those of the data set that it is asked about."""
        return self._features

    @features.setter
    def features(self, features: Features) -> None:
        features.suit(self.network)
        self._features = features

    @property
    def soft_tokens(self) -> Any:
        return self.network.soft_tokens

    def signals(self, prompt: Prompt) -> Example:
        return self.features.signals(prompt)

    def generate(
        self,
        prompts: Sequence[PromptLike],
        *,
        max_new_tokens: int = 128,
        temperature: float | None = None,
        stop: Sequence[str] = (),
    ) -> list[Reply]:
        asked = [Prompt.of(prompt) for prompt in prompts]
        tokens = list(map_ahead(lambda prompt: self._tokens(prompt, not self._trained), asked))
        seeds = list(map(self._seed_of, tokens))
        temperature = self._temperature if temperature is None else temperature
        stops = [stop] if isinstance(stop, str) else stop
        decoding = Decoding(max_new_tokens, self._generation.reasoning_allowance, temperature, stops)

        def answer(decoding: Decoding, batch: Sequence[int]) -> dict[int, Reply]:
            examples = [tokens[row] | self.features.of(asked[row]) for row in batch]
            return dict(
                zip(batch, self.network.generate(examples, decoding, [seeds[row] for row in batch]), strict=True)
            )

        replies: dict[int, Reply] = {}
        for begun in (False, True):
            rows = [row for row, prompt in enumerate(asked) if bool(prompt.opening) == begun]
            rows.sort(key=lambda row: -len(tokens[row]["input_ids"]))
            own = replace(decoding, in_reasoning=not self._trained and self._prompter.opens_reasoning and not begun)
            for found in self._batches.map(partial(answer, own), rows):
                replies |= found
        return [replies[row] for row in range(len(asked))]

    def loglikelihood(self, pairs: Sequence[tuple[PromptLike, str]]) -> list[LogLikelihood]:
        @cache
        def features(shown: Prompt) -> Example:
            return self.features.of(shown)

        asked = [(Prompt.of(prompt), continuation) for prompt, continuation in pairs]
        # The processor decodes a prompt's pictures to count their tokens, so other cores do that first.
        pictured = dict.fromkeys(prompt for prompt, _ in asked if prompt.all_pictures)
        list(map_ahead(lambda prompt: self._tokens(prompt, False), list(pictured)[:_REMEMBERED_PROMPTS]))
        examples, starts, lengths = [], [], []
        for prompt, continuation in asked:
            # Prompts that show the same share one copy of its features.
            is_own = prompt.subject is None or self.network.takes_pixels
            shown = prompt if is_own else Prompt(tuple(prompt.all_pictures), subject=prompt.subject)
            example = self._tokens(prompt, False) | features(shown)
            # A trained model has learned answers that begin a token of their own, and pictures fix the prompt's end.
            if not self._trained and example.keys() == set(TOKEN_KEYS):
                changed, tokens = self._prompter.joined_ids(prompt, continuation)
            else:
                changed, tokens = 0, self._prompter.answer_ids(prompt, continuation)
            if not tokens:
                raise StepError(f"the continuation {continuation!r} of {_quoted(prompt)} has no tokens")
            if len(tokens) - changed > self._room(prompt):
                raise InputError(
                    f"{_quoted(prompt)} takes {len(example['input_ids']) + SOFT_TOKENS + len(tokens)} tokens with its "
                    f"continuation, but the model reads at most {self._prompter.context}; shorten it, or lower shots"
                )
            end = int(example["prompt_length"]) - changed
            kept = example | {name: example[name] - changed for name in ("prompt_length", "soft_tokens_at")}
            # Where a token spans the join, the likelihood is that of the whole text less that of the prompt.
            endings = [tokens, example["input_ids"][end:].tolist()] if changed else [tokens]
            examples += [continued(kept, ending) for ending in endings]
            starts += [min(end, end + changed - self._own_tokens(prompt))] * len(endings)
            lengths.append((len(tokens), changed))
        found = token_log_probabilities(self.network, examples, starts)
        if not all(math.isfinite(tokens.sum()) for tokens in found):
            raise StepError("the model gave no finite likelihood; if it was trained, lower training.learning_rate")
        waiting, values = iter(found), []
        for own, changed in lengths:
            whole = next(waiting)
            total = whole[-own:].sum() - (next(waiting)[-changed:].sum() if changed else 0)
            # The mean is over the prompt's text too, so a model that cannot score that text has none.
            values.append(LogLikelihood(total, float(whole.mean()) if self.network.scores_prompts else None))
        return values

    def text(self, prompt: PromptLike, continuation: str | None = None) -> str:
        return self._prompter.text(prompt, continuation, may_reason=continuation is None and not self._trained)

    def fitted(self, continuation: str, prompts: Sequence[PromptLike]) -> str:
        room = min(self._room(Prompt.of(prompt)) for prompt in prompts)
        while len(continuation) > 1 and (length := len(self._prompter.answer_ids(prompts[0], continuation))) > room:
            continuation = continuation[: max(1, int(len(continuation) * room / length))]
        return continuation

    def _tokenise(self, prompt: Prompt, may_reason: bool) -> Example:
        try:
            return without_pixels(self._prompter.example(prompt, None, may_reason=may_reason))
        except InputError as error:
            raise InputError(f"{_quoted(prompt)}: {error}") from None

    def _room(self, prompt: Prompt) -> float:
        return self._prompter.context - SOFT_TOKENS - len(self._tokens(prompt, False)["input_ids"])

    def _own_tokens(self, prompt: Prompt) -> int:
        """How many of the prompt's tokens come after its shots and pictures."""
        words, other = (
            self._tokens(Prompt((text,), prompt.system, prompt.shots, opening=prompt.opening), False)["input_ids"]
            for text in ("".join(prompt.texts[-1:]), _OTHER_TEXT)
        )
        return len(words) - common_prefix(words.tolist(), other.tolist())

    def _seed_of(self, example: Example) -> int:
        """A prompt that is asked again gets another sample."""
        prompt = digest(example["input_ids"].tolist())
        self._samples[prompt] += 1
        return int(digest([self._seed, prompt, self._samples[prompt]])[:15], 16)


def _quoted(prompt: Prompt) -> str:
    return f"the prompt for {(prompt.subject or ' '.join(prompt.texts))[:60]!r}"
