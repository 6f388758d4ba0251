"""What differs between the kinds of backbone.

Most of it is read from the model's own classes, so a family has a class here only for what is truly its own.
"""

import inspect
from functools import cached_property
from typing import Any

import torch
from PIL.Image import Image
from torch import Tensor
from transformers import (
    MODEL_FOR_CAUSAL_LM_MAPPING,
    MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING,
    MODEL_FOR_MASKED_LM_MAPPING,
    MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    AutoModelForSeq2SeqLM,
    PreTrainedConfig,
    PreTrainedModel,
)

from idiomgrid.errors import InputError
from idiomgrid.models.hf.backbones.parts import beside_decoder, decoder_path, path_of, skeleton
from idiomgrid.models.hf.examples import Example

_TOKEN_TYPE_NAMES = ("mm_token_type_ids", "token_type_ids")


class Family:
    """A text-only causal language model, and the defaults of the other families."""

    loader: Any = AutoModelForCausalLM
    sees_pictures = False
    several_pictures = True
    reads_prompt_both_ways = False
    language_model = ""
    """The path of the module that turns tokens into logits; by default the whole model."""
    plain_format = "{prompt}\n{answer}"
    """The layout of an example where there is no chat template."""

    def __init__(self, config: PreTrainedConfig | None = None) -> None:
        self.config: Any = config

    @property
    def plain(self) -> bool:
        """Whether it can only run through transformers' own `forward` and `generate`, with no shortcut."""
        return False

    @property
    def tower(self) -> tuple[str, ...]:
        """The paths of the parts that turn pixels into decoder inputs. They are neither trained nor quantised."""
        return ()

    @property
    def encoders(self) -> tuple[str, ...]:
        """The parts of the tower that are pretrained models themselves. Cached features make them needless."""
        return ()

    def adapted(self, model: PreTrainedModel) -> list[str]:
        """The paths under which linear layers get LoRA."""
        return [self.decoder(model)]

    def decoder(self, model: PreTrainedModel) -> str:
        """The path of the stack of decoder layers."""
        return decoder_path(model)

    def picture_mark(self, processor: Any) -> str:
        """What stands for a picture in a prompt that has no chat template."""
        return ""

    def picture_options(self, tiling: bool) -> dict[str, Any]:
        return {}

    def process(self, processor: Any, text: str, pictures: list[Image], tiling: bool, **options: Any) -> Any:
        if not pictures:
            return getattr(processor, "tokenizer", processor)([text], return_tensors="pt", **options)
        # One list for each text: a processor may treat a picture among others differently from one that is alone.
        return processor(text=[text], images=[pictures], return_tensors="pt", **options, **self.picture_options(tiling))

    def positions(self, model: PreTrainedModel, example: Example, is_picture: Tensor) -> Tensor:
        """One example's position ids, with tokens along the last axis."""
        return torch.arange(len(is_picture))

    def attention_inputs(self, is_picture: Tensor, is_prompt: Tensor) -> dict[str, Tensor]:
        """What the model needs to know which tokens may look ahead."""
        return {}


class EncoderDecoder(Family):
    """The encoder reads the prompt, and the decoder writes the answer."""

    loader = AutoModelForSeq2SeqLM
    plain = True

    def decoder(self, model: PreTrainedModel) -> str:
        return path_of(model, model.get_decoder())

    def adapted(self, model: PreTrainedModel) -> list[str]:
        return [path_of(model, model.get_encoder()), self.decoder(model)]


class Vision(Family):
    """Any image-text-to-text model."""

    loader = AutoModelForImageTextToText
    sees_pictures = True

    @cached_property
    def plain(self) -> bool:
        """Features can be cached where a picture is encoded apart from the text, and takes the place of its tokens."""
        has_places = getattr(self.config, "image_token_id", None) is not None
        return is_encoder_decoder(self.config) or not has_places or "mm_encoder_outputs" not in self._forward_takes

    @cached_property
    def tower(self) -> tuple[str, ...]:
        return beside_decoder(self._skeleton, self.decoder(self._skeleton))

    @cached_property
    def encoders(self) -> tuple[str, ...]:
        modules = dict(self._skeleton.named_modules())
        return tuple(path for path in self.tower if isinstance(modules.get(path), PreTrainedModel))

    def decoder(self, model: PreTrainedModel) -> str:
        return path_of(model, model.get_decoder()) if is_encoder_decoder(self.config) else decoder_path(model)

    def picture_mark(self, processor: Any) -> str:
        if is_encoder_decoder(self.config):
            return ""
        mark = str(getattr(processor, "image_token", ""))
        ends = [getattr(self.config, f"vision_{end}_token_id", None) for end in ("start", "end")]
        return mark if None in ends else mark.join(processor.tokenizer.convert_ids_to_tokens(ends))

    def positions(self, model: PreTrainedModel, example: Example, is_picture: Tensor) -> Tensor:
        """With M-RoPE a position has several axes, so that a picture's tokens lie on its grid."""
        if not hasattr(model.base_model, "get_rope_index"):
            return super().positions(model, example, is_picture)
        kinds = is_picture[None].long()
        # Of the token ids, only their shape is read.
        positions, _ = model.base_model.get_rope_index(
            kinds, mm_token_type_ids=kinds, image_grid_thw=example.get("image_grid_thw")
        )
        return positions[:, 0]

    def attention_inputs(self, is_picture: Tensor, is_prompt: Tensor) -> dict[str, Tensor]:
        return {name: is_picture.long() for name in _TOKEN_TYPE_NAMES if name in self._forward_takes}

    @cached_property
    def _forward_takes(self) -> set[str]:
        """The names of the arguments of the model's `forward`. None is known of a checkpoint's own code."""
        model_class = MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING.get(type(self.config), None)
        return set(inspect.signature(model_class.forward).parameters) if model_class else set()

    @cached_property
    def _skeleton(self) -> PreTrainedModel:
        return skeleton(self.loader, self.config)


class SmolVlm(Vision):
    def picture_options(self, tiling: bool) -> dict[str, Any]:
        # `do_resize` only enlarges the picture for tiling. The one tile is resized in any case.
        return {"do_image_splitting": tiling, "do_resize": tiling}


class Llava(Vision):
    def picture_mark(self, processor: Any) -> str:
        return "<image>\n"


class Blip2(Vision):
    """The processor itself puts the query tokens first, before BOS. The whole model cannot run without pixels."""

    language_model = "language_model"
    plain_format = "Question: {prompt} Answer: {answer}"
    several_pictures = False

    def picture_mark(self, processor: Any) -> str:
        return ""


class PaliGemma(Vision):
    """Every token of the prompt sees the whole prompt."""

    reads_prompt_both_ways = True
    several_pictures = False

    def picture_mark(self, processor: Any) -> str:
        return "<image>"

    def process(self, processor: Any, text: str, pictures: list[Image], tiling: bool, **options: Any) -> Any:
        # The processor writes BOS and the closing newline itself, but refuses to work without a picture.
        text = text.removesuffix("\n") if pictures else processor.tokenizer.bos_token + text
        return super().process(processor, text, pictures, tiling, add_special_tokens=False)

    def attention_inputs(self, is_picture: Tensor, is_prompt: Tensor) -> dict[str, Tensor]:
        return {"token_type_ids": (~is_prompt).long()}


class Gemma3(Vision):
    def picture_mark(self, processor: Any) -> str:
        return "<start_of_image>"

    def picture_options(self, tiling: bool) -> dict[str, Any]:
        return {"do_pan_and_scan": tiling}


_OWN_CODE: dict[str, type[Vision]] = {
    "blip-2": Blip2,
    "gemma3": Gemma3,
    "idefics3": SmolVlm,
    "llava": Llava,
    "paligemma": PaliGemma,
    "smolvlm": SmolVlm,
}
_vision_families: dict[tuple[type, str], Vision] = {}
"""By configuration, since a vision family builds its model on the meta device."""


def is_encoder_decoder(config: PreTrainedConfig) -> bool:
    return any(getattr(part, "is_encoder_decoder", False) for part in (config, getattr(config, "text_config", None)))


def family_of(config: PreTrainedConfig) -> Family:
    """Raises InputError for a model that cannot be a backbone."""
    kind, own_code = type(config), getattr(config, "auto_map", {})
    if kind in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING or "AutoModelForImageTextToText" in own_code:
        family = Vision if is_encoder_decoder(config) else _OWN_CODE.get(config.model_type, Vision)
        return _vision_families.setdefault((kind, config.to_json_string(use_diff=False)), family(config))
    if is_encoder_decoder(config):
        if kind in MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING or "AutoModelForSeq2SeqLM" in own_code:
            return EncoderDecoder(config)
    # BERT and its kin can be loaded as causal models, but would then see the answer that they predict.
    elif kind not in MODEL_FOR_MASKED_LM_MAPPING and not hasattr(config, "vision_config"):  # noqa: SIM102
        if kind in MODEL_FOR_CAUSAL_LM_MAPPING or "AutoModelForCausalLM" in own_code:
            return Family(config)
    raise InputError(
        f"{config.name_or_path}: a model of type {config.model_type!r} cannot be a backbone; "
        "choose a causal language model, an encoder-decoder for text, or an image-text-to-text model"
    )
