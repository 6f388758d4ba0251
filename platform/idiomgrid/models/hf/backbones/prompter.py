"""Turns a prompt, an answer and a picture into an example, with the backbone's own processor and chat template."""

import copy
import math
from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import groupby, takewhile
from typing import Any

import torch
from jinja2 import TemplateError
from PIL.Image import Image, new
from transformers import AutoConfig, AutoProcessor, AutoTokenizer

from idiomgrid.api.model import Prompt, PromptLike
from idiomgrid.data.pictures import open_picture, shrunk
from idiomgrid.data.replies import REASONING_TAGS, without_reasoning
from idiomgrid.errors import InputError
from idiomgrid.models.chat import FIXED_DATE, TurnOpening
from idiomgrid.models.folders import fetch_description, tokenizer_source
from idiomgrid.models.hf.backbones.families import family_of, is_encoder_decoder
from idiomgrid.models.hf.examples import ALIGNED, SOFT_TOKENS, Example
from idiomgrid.models.prefix_tree import common_prefix
from idiomgrid.spec.base import Checkpoint
from idiomgrid.spec.generative import Pictures, PromptLayout

_PROMPT, _ANSWER = "\ue000", "\ue001"
"""Stand-ins, by which the text around a prompt and an answer is found."""
_Shot = tuple[tuple[str | None, ...], str]
"""An earlier prompt's parts, with None for each picture, and its answer."""


class Prompter:
    def __init__(self, checkpoint: Checkpoint, pictures: Pictures, layout: PromptLayout | None = None) -> None:
        config = AutoConfig.from_pretrained(checkpoint.root.id, **checkpoint.root.loading)
        self._name, self._pictures, self.family = checkpoint.id, pictures, family_of(config)
        self.sees_pictures = self.family.sees_pictures
        self._encoder_decoder = is_encoder_decoder(config)
        loader = AutoProcessor if self.sees_pictures else AutoTokenizer
        if checkpoint.base:  # Which of the two has the tokenizer shows in their files.
            fetch_description(checkpoint.itself)
            fetch_description(checkpoint.root)
        source = tokenizer_source(checkpoint)
        self._processor = loader.from_pretrained(source.id, **source.loading)
        self.tokenizer = getattr(self._processor, "tokenizer", self._processor)
        picture_token = getattr(config, "image_token_id", None)
        self.picture_token: int = picture_token if self.sees_pictures and picture_token is not None else -1
        self._picture_mark = self.family.picture_mark(self._processor)
        self.context: float = getattr(config.get_text_config(), "max_position_embeddings", None) or math.inf
        layout = layout or PromptLayout()
        self._template = getattr(self._processor, "chat_template", None) if layout.chat else None
        self._plain_format = "{prompt}{answer}" if layout.continues_prompt else self.family.plain_format
        self._as_typed = layout.continues_prompt
        self._joins = layout.continues_prompt and not self._template
        self.control_tokens = {
            token.content: token_id
            for token_id, token in self.tokenizer.added_tokens_decoder.items()
            if token.special or (token.content.startswith("<") and token.content.endswith(">"))
        }
        # Gemma cannot do without BOS, yet some of its tokenizers leave that to the chat template.
        is_gemma = config.model_type.startswith("gemma")
        lacks_bos = is_gemma and self.tokenizer.bos_token_id not in self.tokenizer.encode("a")
        self._plain_start = (self.tokenizer.bos_token or "") if lacks_bos else ""
        self._frame = lru_cache(maxsize=64)(self._render)
        answered, ending = self._render((False,), None, (), answered=True).split(_ANSWER)
        self._opening = TurnOpening.between(self._frame((False,), None, ()), answered)
        self.opens_reasoning = self._opening.opens_reasoning
        tags = " ".join([*REASONING_TAGS, *REASONING_TAGS.values()])
        self._tag_tokens = {token: text for text, token in self.control_tokens.items() if text in tags}
        self.has_reasoning_tokens = bool(self._tag_tokens)
        turn_ends = [token for text, token in self.control_tokens.items() if ending.lstrip().startswith(text)]
        self.stop_token: int = turn_ends[0] if turn_ends else self.tokenizer.eos_token_id
        if self.stop_token is None:
            raise InputError(f"{checkpoint.id}: its tokenizer has no token to end an answer with")

    def for_probes(self) -> "Prompter":
        """The same layout, with pictures at their cheapest and no limit of length."""
        probing = copy.copy(self)
        probing._pictures, probing.context = Pictures(), math.inf
        return probing

    @cached_property
    def joins_pictures(self) -> bool:
        """Whether a picture among others gets other tokens than one alone, as in LLaVA-OneVision."""
        blank = new("RGB", (96, 64))
        one, two = (self.example("?", None, [blank] * count)["input_ids"] == self.picture_token for count in (1, 2))
        return bool(2 * one.sum() != two.sum())

    def example(
        self,
        prompt: PromptLike,
        answer: str | None,
        picture: Image | list[Image] | None = None,
        *,
        may_reason: bool = False,
    ) -> Example:
        """Without an answer, the example is for generation. `picture`, or several, stand before the prompt's parts.

        Unless the model `may_reason`, the prompt ends where the template has the answer itself begin.
        """
        prompt = Prompt.of(prompt)
        first = [picture] if isinstance(picture, Image) else picture or []
        pictures = list(map(open_picture, prompt.all_pictures)) if self.sees_pictures else []
        after_shots = len(pictures) - len(prompt.pictures)
        pictures[after_shots:after_shots] = first if self.sees_pictures else []
        if len(pictures) > 1 and not self.family.several_pictures:
            raise InputError(f"the prompt has {len(pictures)} pictures, but {self._name} takes only one")
        text, after = self._text(prompt, len(first), may_reason)
        read = self._before_spaces(text)
        ids, pixels = self._process(read, [shrunk(one, self._pictures.max_pixels) for one in pictures])
        tail = zip(reversed(ids), reversed(self._encode(after)), strict=False)
        closing_tokens = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], tail))
        answer_ids = [] if answer is None else [*self._answer(text, answer), self.stop_token]
        length = len(ids) + SOFT_TOKENS + len(answer_ids)
        if length > self.context:
            raise InputError(
                f"the example takes {length} tokens, but {self._name} reads at most {self.context}; "
                "shorten its text, lower shots, turn off pictures.tiling or lower pictures.max_pixels"
            )
        return {
            "input_ids": torch.tensor(ids + answer_ids),
            "prompt_length": torch.tensor(len(ids)),
            "soft_tokens_at": torch.tensor(len(ids) - max(closing_tokens, 1)),
            **pixels,
        }

    def answer_ids(self, prompt: PromptLike, answer: str) -> list[int]:
        """The tokens that `example` would put after the prompt, less the stop token."""
        return self._answer(self._text(Prompt.of(prompt))[0], answer)

    def joined_ids(self, prompt: PromptLike, answer: str) -> tuple[int, list[int]]:
        """As the whole text is tokenised: how many of the prompt's last tokens change, and the tokens from there on."""
        text = self._text(Prompt.of(prompt))[0]
        if self._joins and not self._encoder_decoder:
            own, whole = self._encode(self._before_spaces(text)), self._encode(text + self._answer_text(answer))
            kept = common_prefix(own, whole)
            if kept:
                return len(own) - kept, whole[kept:]
        return 0, self._answer(text, answer)

    def text(self, prompt: PromptLike, continuation: str | None = None, *, may_reason: bool = False) -> str:
        """What `example` tokenises, with a mark for each picture."""
        text = self._text(Prompt.of(prompt), may_reason=may_reason)[0]
        return self._before_spaces(text) if continuation is None else text + self._answer_text(continuation)

    def adds_special_tokens(self, text: str) -> bool:
        """As in transformers: a text model's template writes every special token, a processor's may leave out BOS."""
        bos = self.tokenizer.bos_token
        return not (bos and text.startswith(bos)) and (self.sees_pictures or not self._template)

    def show(self, example: Example) -> list[tuple[str, bool]]:
        """Runs of text, and whether each is supervised. A picture's many tokens are shown as one, with their count."""
        ids, split = example["input_ids"].tolist(), int(example["prompt_length"])
        prompt = ""
        for is_picture, group in groupby(ids[:split], lambda token: token == self.picture_token):
            run = list(group)
            prompt += f"{self.tokenizer.decode(run[:1])}×{len(run)}" if is_picture else self.tokenizer.decode(run)
        return [(prompt, False), (self.tokenizer.decode(ids[split:]), True)] if ids[split:] else [(prompt, False)]

    def decode(self, ids: Sequence[int]) -> str:
        """Without special tokens, but for those that mark reasoning."""
        options = {"skip_special_tokens": True, "clean_up_tokenization_spaces": False}
        runs = groupby(ids, self._tag_tokens.get)
        return "".join(tag or self.tokenizer.decode(list(run), **options) for tag, run in runs)

    def answer_in(self, ids: Sequence[int], *, opened: bool = False) -> str | None:
        """The answer in a reply, or None if its reasoning never ended. `opened`: the prompt began that."""
        message = self._parsed(ids, opened)
        if message.get("thinking") or message.get("reasoning_content"):
            return str(message.get("content") or "").strip() or None
        return without_reasoning(self.decode(ids), opened=opened)

    def _parsed(self, ids: Sequence[int], opened: bool) -> dict[str, Any]:
        """The reply as a message, where the tokenizer says how to parse one."""
        if not (self._template and getattr(self.tokenizer, "response_template", None)):
            return {}
        prefix = self.text("?", may_reason=opened or not self.opens_reasoning)
        try:
            return self.tokenizer.parse_response(self.tokenizer.decode(ids), prefix=prefix)
        except ValueError:  # Such as a call of a tool that was cut off. The known tags are then looked for.
            return {}

    def _text(self, prompt: Prompt, pictures_first: int = 0, may_reason: bool = False) -> tuple[str, str]:
        """All up to the answer, and the part of it that follows the prompt's last text."""
        parts = prompt.parts if prompt.texts else (*prompt.parts, "")
        is_picture = [*[True] * pictures_first, *(not isinstance(part, str) for part in parts)]
        shape = tuple(one for one in is_picture if self.sees_pictures or not one)
        shots = tuple((self._shot_parts(Prompt.of(asked)), answer) for asked, answer in prompt.shots)
        texts = [self._question(text) for text in prompt.texts or [""]]
        *frame, after = self._frame(shape, prompt.system, shots).rsplit(_PROMPT, len(texts))
        after = after.rstrip() if self._encoder_decoder else after
        after += "" if may_reason and not prompt.opening else self._opening.to_answer
        after += self._answer_text(prompt.opening) if prompt.opening else ""
        return "".join(before + text for before, text in zip(frame, texts, strict=True)) + after, after

    def _shot_parts(self, asked: Prompt) -> tuple[str | None, ...]:
        if not (asked.pictures and self.sees_pictures):
            return (self._question("\n".join(asked.texts)),)
        return tuple(self._question(part) if isinstance(part, str) else None for part in asked.parts)

    def _render(
        self, shape: tuple[bool, ...], system: str | None, shots: tuple[_Shot, ...], answered: bool = False
    ) -> str:
        """The text around stand-ins for the prompt's texts and the answer. `shape` says which parts are pictures."""
        system = system and self._as_text(system).strip()
        turns = [(parts, self._as_answer(answer)) for parts, answer in shots]
        turns.append((tuple(None if is_picture else _PROMPT for is_picture in shape), _ANSWER))
        if self._template:
            return self._render_chat(system, turns, answered)
        text = self._render_plain(system, turns)
        return text if answered else text.removesuffix(_ANSWER).removesuffix(" ")

    def _render_plain(self, system: str | None, turns: list[_Shot]) -> str:
        start, texts, has_shown = self._plain_start, [], False
        for parts, answer in turns:
            # The families were trained with a picture before all text.
            opens_with_first_picture = parts[0] is None and not has_shown
            has_shown |= None in parts
            if opens_with_first_picture:
                start += self._picture_mark
                parts = parts[1:]
            runs = groupby(parts, lambda part: part is None)
            asked = "".join(
                self._picture_mark * len(list(run)) if are_pictures else "\n".join(map(str, run))
                for are_pictures, run in runs
            )
            texts.append(self._plain_format.format(prompt=asked, answer=answer))
        return start + "\n\n".join(filter(None, [system, *texts]))

    def _render_chat(self, system: str | None, turns: list[_Shot], answered: bool) -> str:
        def message(role: str, *parts: str | None) -> dict[str, Any]:
            listed = [{"type": "image"} if part is None else {"type": "text", "text": part} for part in parts]
            return {"role": role, "content": listed if self.sees_pictures else "\n".join(filter(None, parts))}

        messages = [message("system", system)] if system else []
        for parts, answer in turns:
            messages += [message("user", *parts), message("assistant", answer)]
        messages = messages if answered else messages[:-1]
        template: Any = self._template
        template = template if isinstance(template, str) else template["default"]
        try:
            text = self.tokenizer.apply_chat_template(
                messages,
                chat_template=FIXED_DATE + template,
                tokenize=False,
                add_generation_prompt=not answered,
                enable_thinking=False,
            )
        except TemplateError as error:
            raise InputError(f"the chat template of {self._name} refuses the prompt: {error}") from None
        if system and system not in text:
            raise InputError(f"the chat template of {self._name} drops system_prompt; put its words into prompt")
        return text

    def _process(self, text: str, pictures: list[Image]) -> tuple[list[int], Example]:
        adds = self.adds_special_tokens(text)
        try:
            inputs = self.family.process(
                self._processor, text, pictures, self._pictures.tiling, add_special_tokens=adds
            )
        except ValueError as error:
            raise InputError(f"the processor of {self._name} refuses the example: {error}") from error
        ids = inputs["input_ids"][0].tolist()
        if pictures and self.picture_token not in (-1, *ids):
            raise InputError(f"the processor of {self._name} leaves no place for the picture; use a newer revision")
        tokens = inputs["input_ids"].shape
        if adds and not self._encoder_decoder and ids[-1] == self.tokenizer.eos_token_id:
            ids.pop()
        fields = {}
        for key, tensor in inputs.items() if pictures else ():
            # PaliGemma's processor makes labels too.
            if key in ("input_ids", "attention_mask", "labels") or not isinstance(tensor, torch.Tensor):
                continue
            if tensor.shape[:2] == tokens and not tensor.is_floating_point():
                fields[ALIGNED + key] = tensor[:, : len(ids)].clone()
            else:
                fields[key] = tensor.contiguous()
        return ids, fields

    def _answer(self, prompt_text: str, answer: str) -> list[int]:
        """Tokenised after the prompt, since SentencePiece spells the start of a text differently."""
        if self._encoder_decoder:
            ids = self.tokenizer(text_target=self._as_text(answer).strip(), verbose=False)["input_ids"]
            return ids[:-1] if ids[-1:] == [self.stop_token] else ids
        read = self._before_spaces(prompt_text)
        text = prompt_text[len(read) :] + self._answer_text(answer)
        # Where a token would span the join, the answer is spelt as at the start of a line.
        for before in (read, "\n"):
            prompt, whole = self._encode(before), self._encode(before + text)
            if whole[: len(prompt)] == prompt:
                return whole[len(prompt) :]
        return self._encode(text)

    def _before_spaces(self, text: str) -> str:
        """Tokenisers join a space to the word after it, so a prompt's last spaces are read with the answer."""
        return text.rstrip(" ") if self._joins else text

    def _question(self, text: str) -> str:
        return self._as_text(text if self._as_typed else text.strip())

    def _as_answer(self, text: str) -> str:
        return self._as_text(text if self._joins else text.strip())

    def _answer_text(self, answer: str) -> str:
        return self._opening.gap + self._as_answer(answer)

    def _encode(self, text: str) -> list[int]:
        return self.tokenizer.encode(text, add_special_tokens=False, verbose=False)

    def _as_text(self, text: str) -> str:
        """A space breaks up whatever would be read as a control token."""
        for token in self.control_tokens:
            if token in text:
                text = text.replace(token, f"{token[0]} {token[1:]}")
        return text
