"""Turns a prompt, an answer and a picture into an example, with the backbone's own processor and chat template."""

import math
from collections.abc import Sequence
from itertools import groupby, takewhile

import torch
from PIL.Image import Image
from transformers import AutoConfig, AutoProcessor, AutoTokenizer

from idiomgrid.errors import InputError
from idiomgrid.models.backbones.families import family_of
from idiomgrid.models.examples import PICTURE_KEYS, SOFT_TOKENS, Example
from idiomgrid.spec.base import Checkpoint
from idiomgrid.spec.generative import Pictures

_PROMPT, _ANSWER = "\ue000", "\ue001"
# Some templates write today's date, which would change results from day to day.
_FIXED_DATE = "{% macro strftime_now(format) %}26 Jul 2024{% endmacro %}{{ '' }}"


def shrunk(picture: Image, max_pixels: int | None) -> Image:
    scale = math.sqrt((max_pixels or math.inf) / (picture.width * picture.height))
    if scale < 1:
        picture = picture.resize((max(int(picture.width * scale), 1), max(int(picture.height * scale), 1)))
    return picture.convert("RGB")


class Prompter:
    def __init__(self, checkpoint: Checkpoint, pictures: Pictures) -> None:
        config = AutoConfig.from_pretrained(checkpoint.id, **checkpoint.loading)
        self._name, self._pictures, self._family = checkpoint.id, pictures, family_of(config)
        self.sees_pictures = bool(self._family.tower)
        loader = AutoProcessor if self.sees_pictures else AutoTokenizer
        self._processor = loader.from_pretrained(checkpoint.id, **checkpoint.loading)
        self.tokenizer = getattr(self._processor, "tokenizer", self._processor)
        self.picture_token: int = config.image_token_id if self.sees_pictures else -1
        self.context: float = getattr(config.get_text_config(), "max_position_embeddings", None) or math.inf
        self.control_tokens = {
            token.content: token_id
            for token_id, token in self.tokenizer.added_tokens_decoder.items()
            if token.special or (token.content.startswith("<") and token.content.endswith(">"))
        }
        self._frames = {shown: self._render(shown, answered=False) for shown in {False, self.sees_pictures}}
        opening, closing = self._render(False, answered=True).split(_ANSWER)
        self._before_answer = (
            opening.removeprefix(self._frames[False]) if opening.startswith(self._frames[False]) else ""
        )
        turn_ends = [token for text, token in self.control_tokens.items() if closing.lstrip().startswith(text)]
        self.stop_token: int = turn_ends[0] if turn_ends else self.tokenizer.eos_token_id
        if self.stop_token is None:
            raise InputError(f"{checkpoint.id}: its tokenizer has no token to end an answer with")

    def example(self, prompt: str, answer: str | None, picture: Image | None) -> Example:
        """Without an answer, the example is for generation. The prompt's tokens are the same either way."""
        picture = shrunk(picture, self._pictures.max_pixels) if picture is not None and self.sees_pictures else None
        before, after = self._frames[picture is not None].split(_PROMPT)
        text = before + self._as_text(prompt) + after
        ids, pixels = self._process(text, picture)
        tail = zip(reversed(ids), reversed(self._encode(after)), strict=False)
        closing_tokens = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], tail))
        answer_ids = [] if answer is None else self._answer(text, answer)
        if (length := len(ids) + SOFT_TOKENS + len(answer_ids)) > self.context:
            raise InputError(
                f"the example takes {length} tokens, but {self._name} reads at most {self.context}; "
                "shorten its text, turn off pictures.tiling or lower pictures.max_pixels"
            )
        return {
            "input_ids": torch.tensor(ids + answer_ids),
            "prompt_length": torch.tensor(len(ids)),
            "soft_tokens_at": torch.tensor(len(ids) - max(closing_tokens, 1)),
            **pixels,
        }

    def show(self, example: Example) -> list[tuple[str, bool]]:
        """Runs of text, and whether each is supervised. A picture's many tokens are shown as one, with their count."""
        ids, split = example["input_ids"].tolist(), int(example["prompt_length"])
        prompt = ""
        for is_picture, group in groupby(ids[:split], lambda token: token == self.picture_token):
            run = list(group)
            prompt += f"{self.tokenizer.decode(run[:1])}×{len(run)}" if is_picture else self.tokenizer.decode(run)
        return [(prompt, False), (self.tokenizer.decode(ids[split:]), True)] if ids[split:] else [(prompt, False)]

    def decode(self, ids: Sequence[int]) -> str:
        return self.tokenizer.decode(ids, skip_special_tokens=True, clean_up_tokenization_spaces=False).strip()

    def _render(self, picture: bool, answered: bool) -> str:
        """The text around a stand-in for the prompt, and one for the answer."""
        template = getattr(self._processor, "chat_template", None)
        if not template:
            mark = self._family.picture_mark if picture else ""
            text = self._family.plain_format.format(picture=mark, prompt=_PROMPT, answer=_ANSWER)
            return text if answered else text.removesuffix(_ANSWER).removesuffix(" ")
        turns = [("user", _PROMPT, [{"type": "image"}] * picture), ("assistant", _ANSWER, [])][: 1 + answered]
        messages = [
            {"role": role, "content": [*shown, {"type": "text", "text": text}] if self.sees_pictures else text}
            for role, text, shown in turns
        ]
        return self.tokenizer.apply_chat_template(
            messages,
            chat_template=_FIXED_DATE + (template if isinstance(template, str) else template["default"]),
            tokenize=False,
            add_generation_prompt=not answered,
            enable_thinking=False,
        )

    def _process(self, text: str, picture: Image | None) -> tuple[list[int], Example]:
        bos = self.tokenizer.bos_token
        # As in transformers: a text model's template writes every special token, a processor's may leave out BOS.
        complete = bool(bos and text.startswith(bos)) or bool(not self.sees_pictures and self.tokenizer.chat_template)
        try:
            inputs = self._family.process(
                self._processor, text, picture, self._pictures.tiling, add_special_tokens=not complete
            )
        except ValueError as error:
            raise InputError(f"the processor of {self._name} refuses the example: {error}") from error
        ids = inputs["input_ids"][0].tolist()
        if picture is not None and self.picture_token not in ids:
            raise InputError(f"the processor of {self._name} leaves no place for the picture; use a newer revision")
        if not complete and ids[-1] == self.tokenizer.eos_token_id:
            ids.pop()
        return ids, {key: inputs[key].contiguous() for key in PICTURE_KEYS if key in inputs}

    def _answer(self, prompt_text: str, answer: str) -> list[int]:
        """Tokenised after the prompt, since SentencePiece spells the start of a text differently."""
        text = self._before_answer + self._as_text(answer)
        prompt, whole = self._encode(prompt_text), self._encode(prompt_text + text)
        ids = whole[len(prompt) :] if whole[: len(prompt)] == prompt else self._encode(text)
        return [*ids, self.stop_token]

    def _encode(self, text: str) -> list[int]:
        return self.tokenizer.encode(text, add_special_tokens=False, verbose=False)

    def _as_text(self, text: str) -> str:
        """A space breaks up whatever would be read as a control token."""
        for token in self.control_tokens:
            if token in text:
                text = text.replace(token, f"{token[0]} {token[1:]}")
        return text.strip()
