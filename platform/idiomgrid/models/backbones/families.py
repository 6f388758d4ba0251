"""What really differs between the families of backbones. All else is shared."""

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
from idiomgrid.models.examples import Example


class Family:
    """A text-only causal language model, and the defaults of the other families."""

    tower: tuple[str, ...] = ()
    """The parts that turn pixels into decoder inputs."""
    language_model = ""
    """The module that turns embeddings into logits; by default the whole model."""
    picture_mark = ""
    """What stands for the picture in a prompt that has no chat template."""
    plain_format = "{prompt}\n{answer}"
    """The layout of an example where there is no chat template."""
    several_pictures = True
    plain = False
    """Runs through transformers' own `forward` and `generate`, with no cached features and no soft tokens."""

    @property
    def sees_pictures(self) -> bool:
        return bool(self.tower)

    @property
    def loader(self) -> Any:
        return AutoModelForImageTextToText if self.sees_pictures else AutoModelForCausalLM

    def adapted(self, model: PreTrainedModel) -> list[str]:
        """The paths under which linear layers get LoRA."""
        return [self.decoder(model)]

    def decoder(self, model: PreTrainedModel) -> str:
        """The path of the stack of decoder layers."""
        return "model.language_model" if self.tower else model.base_model_prefix

    def process(self, processor: Any, text: str, pictures: list[Image], tiling: bool, **options: Any) -> Any:
        if not pictures:
            return getattr(processor, "tokenizer", processor)([text], return_tensors="pt", **options)
        return processor(text=[text], images=pictures, return_tensors="pt", **options, **self.picture_options(tiling))

    def picture_options(self, tiling: bool) -> dict[str, Any]:
        return {}

    def positions(self, model: PreTrainedModel, example: Example, is_picture: Tensor) -> Tensor:
        """One example's position ids, with tokens along the last axis."""
        return torch.arange(len(is_picture))

    def attention_inputs(self, is_picture: Tensor, is_prompt: Tensor) -> dict[str, Tensor]:
        """What the model needs to know which tokens may look ahead."""
        return {}


class SmolVlm(Family):
    tower = ("model.vision_model", "model.connector")
    picture_mark = "<image>"

    def decoder(self, model: PreTrainedModel) -> str:
        return "model.text_model"

    def picture_options(self, tiling: bool) -> dict[str, Any]:
        # `do_resize` only enlarges the picture for tiling. The one tile is resized in any case.
        return {"do_image_splitting": tiling, "do_resize": tiling}


class Llava(Family):
    tower = ("model.vision_tower", "model.multi_modal_projector")
    picture_mark = "<image>\n"


class Blip2(Family):
    """The processor itself puts the query tokens first, before BOS."""

    tower = ("vision_model", "query_tokens", "qformer", "language_projection")
    language_model = "language_model"
    plain_format = "Question: {prompt} Answer: {answer}"
    several_pictures = False

    def decoder(self, model: PreTrainedModel) -> str:
        return f"language_model.{model.language_model.base_model_prefix}"


class PaliGemma(Family):
    """Every token of the prompt sees the whole prompt."""

    tower = Llava.tower
    picture_mark = "<image>"
    several_pictures = False

    def process(self, processor: Any, text: str, pictures: list[Image], tiling: bool, **options: Any) -> Any:
        # The processor writes BOS and the closing newline itself, but refuses to work without a picture.
        text = text.removesuffix("\n") if pictures else processor.tokenizer.bos_token + text
        return super().process(processor, text, pictures, tiling, add_special_tokens=False)

    def attention_inputs(self, is_picture: Tensor, is_prompt: Tensor) -> dict[str, Tensor]:
        return {"token_type_ids": (~is_prompt).long()}


class Gemma3(Family):
    """Every token of a picture sees the whole picture."""

    tower = Llava.tower
    picture_mark = "<start_of_image>"

    def picture_options(self, tiling: bool) -> dict[str, Any]:
        return {"do_pan_and_scan": tiling}

    def attention_inputs(self, is_picture: Tensor, is_prompt: Tensor) -> dict[str, Tensor]:
        return {"token_type_ids": is_picture.long()}


class Qwen25Vl(Family):
    """M-RoPE: a position has three axes, so that a picture's tokens lie on its grid."""

    tower = ("model.visual",)
    picture_mark = "<|vision_start|><|image_pad|><|vision_end|>"

    def positions(self, model: PreTrainedModel, example: Example, is_picture: Tensor) -> Tensor:
        kinds = is_picture[None].long()
        # Of the token ids, only their shape is read.
        positions, _ = model.model.get_rope_index(kinds, kinds, image_grid_thw=example.get("image_grid_thw"))
        return positions[:, 0]


def _path(model: PreTrainedModel, part: Any) -> str:
    return next(name for name, module in model.named_modules() if module is part)


class EncoderDecoder(Family):
    """The encoder reads the prompt, and the decoder writes the answer."""

    plain = True
    loader = AutoModelForSeq2SeqLM

    def decoder(self, model: PreTrainedModel) -> str:
        return _path(model, model.get_decoder())

    def adapted(self, model: PreTrainedModel) -> list[str]:
        return [_path(model, model.get_encoder()), self.decoder(model)]


class OtherVision(Family):
    """Any other image-text-to-text model. Every field that its processor gives is passed on."""

    plain = True
    sees_pictures = True

    def decoder(self, model: PreTrainedModel) -> str:
        return _path(model, model.get_decoder())


_VISION_FAMILIES = {
    "blip-2": Blip2(),
    "gemma3": Gemma3(),
    "idefics3": SmolVlm(),
    "llava": Llava(),
    "paligemma": PaliGemma(),
    "qwen2_5_vl": Qwen25Vl(),
}


def is_encoder_decoder(config: PreTrainedConfig) -> bool:
    return any(getattr(part, "is_encoder_decoder", False) for part in (config, getattr(config, "text_config", None)))


def family_of(config: PreTrainedConfig) -> Family:
    kind, own_code = type(config), getattr(config, "auto_map", {})
    if config.model_type in _VISION_FAMILIES and not is_encoder_decoder(config):
        return _VISION_FAMILIES[config.model_type]
    if kind in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING or "AutoModelForImageTextToText" in own_code:
        return OtherVision()
    if is_encoder_decoder(config):
        if kind in MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING or "AutoModelForSeq2SeqLM" in own_code:
            return EncoderDecoder()
    # BERT and its kin can be loaded as causal models, but would then see the answer that they predict.
    elif kind not in MODEL_FOR_MASKED_LM_MAPPING and not hasattr(config, "vision_config"):  # noqa: SIM102
        if kind in MODEL_FOR_CAUSAL_LM_MAPPING or "AutoModelForCausalLM" in own_code:
            return Family()
    raise InputError(
        f"{config.name_or_path}: a model of type {config.model_type!r} cannot be a backbone; "
        "choose a causal language model, an encoder-decoder for text, or an image-text-to-text model"
    )
