"""Turns a prompt, an answer and a picture into an example, with the backbone's own processor and chat template."""

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby, takewhile

import torch
from jinja2 import TemplateError
from PIL.Image import Image
from transformers import AutoConfig, AutoProcessor, AutoTokenizer

from idiomgrid.data.pictures import shrunk
from idiomgrid.errors import InputError
from idiomgrid.models.backbones.families import family_of, is_encoder_decoder
from idiomgrid.models.examples import ALIGNED, PICTURE_KEYS, PIXELS, SOFT_TOKENS, Example
from idiomgrid.models.prompt import Prompt
from idiomgrid.spec.base import Checkpoint
from idiomgrid.spec.generative import Layout, Pictures

_PROMPT, _ANSWER = "\ue000", "\ue001"
"""Stand-ins, by which the text around a prompt and an answer is found."""
# Some templates write today's date, which would change results from day to day.
_FIXED_DATE = "{% macro strftime_now(format) %}26 Jul 2024{% endmacro %}{{ '' }}"


class Prompter:
    def __init__(self, checkpoint: Checkpoint, pictures: Pictures, layout: Layout | None = None) -> None:
        config = AutoConfig.from_pretrained(checkpoint.id, **checkpoint.loading)
        self._name, self._pictures, self.family = checkpoint.id, pictures, family_of(config)
        self.sees_pictures = self.family.sees_pictures
        self._encoder_decoder = is_encoder_decoder(config)
        loader = AutoProcessor if self.sees_pictures else AutoTokenizer
        self._processor = loader.from_pretrained(checkpoint.id, **checkpoint.loading)
        self.tokenizer = getattr(self._processor, "tokenizer", self._processor)
        picture_token = getattr(config, "image_token_id", None)
        self.picture_token: int = picture_token if self.sees_pictures and picture_token is not None else -1
        own_mark = self.family.plain and not self._encoder_decoder
        self._picture_mark = str(getattr(self._processor, "image_token", "")) if own_mark else self.family.picture_mark
        self.context: float = getattr(config.get_text_config(), "max_position_embeddings", None) or math.inf
        layout = layout or Layout()
        self._template = getattr(self._processor, "chat_template", None) if layout.chat else None
        self._plain_format = "{prompt} {answer}" if layout.continues_prompt else self.family.plain_format
        self.control_tokens = {
            token.content: token_id
            for token_id, token in self.tokenizer.added_tokens_decoder.items()
            if token.special or (token.content.startswith("<") and token.content.endswith(">"))
        }
        self._frame = lru_cache(maxsize=64)(self._render)
        question = self._frame(False, None, ())
        opening, closing = self._render(False, None, (), answered=True).split(_ANSWER)
        self._before_answer = opening.removeprefix(question) if opening.startswith(question) else ""
        turn_ends = [token for text, token in self.control_tokens.items() if closing.lstrip().startswith(text)]
        self.stop_token: int = turn_ends[0] if turn_ends else self.tokenizer.eos_token_id
        if self.stop_token is None:
            raise InputError(f"{checkpoint.id}: its tokenizer has no token to end an answer with")

    def example(self, prompt: Prompt | str, answer: str | None, picture: Image | None) -> Example:
        """Without an answer, the example is for generation. The prompt's tokens are the same either way."""
        picture = shrunk(picture, self._pictures.max_pixels) if picture is not None and self.sees_pictures else None
        text, after = self._text(prompt, picture is not None)
        ids, pixels = self._process(text, picture)
        tail = zip(reversed(ids), reversed(self._encode(after)), strict=False)
        closing_tokens = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], tail))
        answer_ids = [] if answer is None else [*self._answer(text, answer), self.stop_token]
        if (length := len(ids) + SOFT_TOKENS + len(answer_ids)) > self.context:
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

    def answer_ids(self, prompt: Prompt | str, answer: str) -> list[int]:
        """The tokens that `example` would put after the prompt, less the stop token."""
        return self._answer(self._text(prompt, False)[0], answer)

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

    def _text(self, prompt: Prompt | str, picture: bool) -> tuple[str, str]:
        """All up to the answer, and the part of it that follows the prompt."""
        text, system, shots = Prompt(prompt) if isinstance(prompt, str) else prompt
        before, _, after = self._frame(picture, system, shots).rpartition(_PROMPT)
        after = after.rstrip() if self._encoder_decoder else after
        return before + self._as_text(text) + after, after

    def _render(
        self, picture: bool, system: str | None, shots: tuple[tuple[str, str], ...], answered: bool = False
    ) -> str:
        """The text around a stand-in for the prompt, and one for the answer."""
        system = system and self._as_text(system)
        shots = tuple((self._as_text(question), self._as_text(answer)) for question, answer in shots)
        if not self._template:
            mark = self._picture_mark if picture else ""
            earlier = [self._plain_format.format(prompt=asked, answer=answer) for asked, answer in shots]
            last = self._plain_format.format(prompt=_PROMPT, answer=_ANSWER)
            text = mark + "\n\n".join(filter(None, [system, *earlier, last]))
            return text if answered else text.removesuffix(_ANSWER).removesuffix(" ")
        turns = [("system", system)] if system else []
        turns += [turn for shot in shots for turn in zip(("user", "assistant"), shot, strict=True)]
        turns += [("user", _PROMPT), ("assistant", _ANSWER)][: 1 + answered]
        messages = [
            {
                "role": role,
                "content": [*[{"type": "image"}] * (picture and text == _PROMPT), {"type": "text", "text": text}]
                if self.sees_pictures
                else text,
            }
            for role, text in turns
        ]
        template = self._template if isinstance(self._template, str) else self._template["default"]
        try:
            text = self.tokenizer.apply_chat_template(
                messages,
                chat_template=_FIXED_DATE + template,
                tokenize=False,
                add_generation_prompt=not answered,
                enable_thinking=False,
            )
        except TemplateError as error:
            raise InputError(f"the chat template of {self._name} refuses the prompt: {error}") from None
        if system and system not in text:
            raise InputError(f"the chat template of {self._name} drops system_prompt; put its words into prompt")
        return text

    def _process(self, text: str, picture: Image | None) -> tuple[list[int], Example]:
        bos = self.tokenizer.bos_token
        # As in transformers: a text model's template writes every special token, a processor's may leave out BOS.
        complete = bool(bos and text.startswith(bos)) or bool(not self.sees_pictures and self._template)
        try:
            inputs = self.family.process(
                self._processor, text, picture, self._pictures.tiling, add_special_tokens=not complete
            )
        except ValueError as error:
            raise InputError(f"the processor of {self._name} refuses the example: {error}") from error
        ids = inputs["input_ids"][0].tolist()
        if picture is not None and self.picture_token not in (-1, *ids):
            raise InputError(f"the processor of {self._name} leaves no place for the picture; use a newer revision")
        tokens = inputs["input_ids"].shape
        if not complete and not self._encoder_decoder and ids[-1] == self.tokenizer.eos_token_id:
            ids.pop()
        if not self.family.plain:
            return ids, {key: inputs[key].contiguous() for key in PICTURE_KEYS if key in inputs}
        fields = {}
        for key, tensor in inputs.items() if self.sees_pictures else ():
            if key not in ("input_ids", "attention_mask") and isinstance(tensor, torch.Tensor):
                aligned = tensor.shape[:2] == tokens and not tensor.is_floating_point()
                fields[(ALIGNED if aligned else PIXELS) + key] = (tensor[:, : len(ids)] if aligned else tensor).clone()
        return ids, fields

    def _answer(self, prompt_text: str, answer: str) -> list[int]:
        """Tokenised after the prompt, since SentencePiece spells the start of a text differently."""
        if self._encoder_decoder:
            ids = self.tokenizer(text_target=self._as_text(answer), verbose=False)["input_ids"]
            return ids[:-1] if ids[-1:] == [self.stop_token] else ids
        text = self._before_answer + self._as_text(answer)
        prompt, whole = self._encode(prompt_text), self._encode(prompt_text + text)
        return whole[len(prompt) :] if whole[: len(prompt)] == prompt else self._encode(text)

    def _encode(self, text: str) -> list[int]:
        return self.tokenizer.encode(text, add_special_tokens=False, verbose=False)

    def _as_text(self, text: str) -> str:
        """A space breaks up whatever would be read as a control token."""
        for token in self.control_tokens:
            if token in text:
                text = text.replace(token, f"{token[0]} {token[1:]}")
        return text.strip()
