"""Runs a backbone's frozen vision tower, through the model's own forward pass up to its decoder."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import PreTrainedModel

from idiomgrid.models.hf.backbones.families import family_of
from idiomgrid.models.hf.backbones.inserts import decoder_inputs, features_in
from idiomgrid.models.hf.backbones.parts import decoder_layers, path_of
from idiomgrid.models.hf.backbones.weights import free, load_backbone
from idiomgrid.models.hf.examples import ALIGNED, Example, filler_token, grid_of, pixels_of
from idiomgrid.models.hf.vision_windows import fuse_windows
from idiomgrid.spec.base import Checkpoint
from idiomgrid.spec.training import Precision


def on_device(model: PreTrainedModel, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
    """The processor's fields on the model's device, with pixels in its number format."""
    like = model.get_input_embeddings().weight
    return {key: value.to(like if value.is_floating_point() else like.device) for key, value in inputs.items()}


def picture_features(model: PreTrainedModel, example: Example) -> Tensor:
    """What the decoder reads at each token of the example's pictures: [tokens, width]."""
    return batch_features(model, [example])[0]


@torch.no_grad()
def batch_features(model: PreTrainedModel, examples: Sequence[Example]) -> list[Tensor]:
    """`picture_features` for each of the examples, in one pass. Their fields may differ along the first axis only."""
    prompts = [example["input_ids"][: int(example["prompt_length"])] for example in examples]
    inputs = {
        "input_ids": pad_sequence(prompts, batch_first=True, padding_value=filler_token(model.config.image_token_id)),
        "attention_mask": pad_sequence([torch.ones_like(ids) for ids in prompts], batch_first=True),
    }
    # Joined on the device, which spares a copy of all the pixels in main memory.
    device = model.get_input_embeddings().weight.device
    for key in pixels_of(examples[0]) | grid_of(examples[0]):
        inputs[key] = torch.cat([example[key].to(device) for example in examples])
    family = family_of(model.config)
    is_picture = inputs["input_ids"] == model.config.image_token_id
    inputs |= family.attention_inputs(is_picture, inputs["attention_mask"].bool())
    for key in examples[0]:
        if key.startswith(ALIGNED):
            inputs[key.removeprefix(ALIGNED)] = pad_sequence([one[key][0] for one in examples], batch_first=True)
    handed = decoder_inputs(model, model.get_submodule(family.decoder(model)), on_device(model, inputs))
    features = features_in(handed, is_picture.to(handed["inputs_embeds"].device))
    return list(features.split(is_picture.sum(1).tolist()))


class PictureEncoder:
    """A backbone without its decoder's layers."""

    def __init__(self, checkpoint: Checkpoint, precision: Precision, device: torch.device) -> None:
        model = load_backbone(checkpoint, precision)
        family = family_of(model.config)
        self._model = model if family.sees_pictures and not family.plain else None
        if self._model is not None:
            del decoder_layers(model.get_submodule(family.decoder(model)))[:]
            free(model, [path_of(model, model.get_output_embeddings())])
            if not getattr(model, "is_quantized", False):  # That is on its device already.
                model.to(device)
        self._has_run = False

    def encode(self, example: Example) -> dict[str, Tensor]:
        """Features that depend on the pictures alone. There are none without a picture, or where none can be cached."""
        return self.encode_batch([example])[0]

    def encode_batch(self, examples: Sequence[Example]) -> list[dict[str, Tensor]]:
        """`encode` for each of the examples. Those whose fields can be joined go through the tower together."""
        alike = defaultdict(list)
        for index, example in enumerate(examples):
            pixels = pixels_of(example)
            if pixels and self._model is not None:
                alike[tuple((key, pixels[key].shape[1:]) for key in sorted(pixels))].append(index)
        encoded: list[dict[str, Tensor]] = [{} for _ in examples]
        for indices in alike.values():
            assert self._model is not None
            if not self._has_run:
                fuse_windows(self._model, partial(picture_features, self._model, examples[indices[0]]))
                self._has_run = True
            found = batch_features(self._model, [examples[index] for index in indices])
            for index, features in zip(indices, found, strict=True):
                encoded[index] = {"picture_features": features.to("cpu", copy=True)} | grid_of(examples[index])
        return encoded
