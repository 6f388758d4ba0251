"""Puts cached picture features and soft tokens into a model's own forward pass.

A model is always given token ids, never embeddings: many do more with the ids than look them up, such as scaling the
result or reading an embedding for each layer. What is no token is put in by hooks, outside the decoder's layers, so
that activation checkpointing never runs them twice.
"""

import inspect
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any

import torch
from torch import Tensor, nn

from idiomgrid.errors import StepError

DecoderInputs = dict[str, Any]
"""The arguments of the decoder's `forward`, by name."""

# Qwen3-VL and its kin add further features of the picture to the states of their first layers.
_DEEPSTACK, _DEEPSTACK_PLACES = "deepstack_visual_embeds", "visual_pos_masks"


class _DecoderReached(Exception):
    """Ends a forward pass of which only the part before the decoder is wanted."""


def changing_inputs(
    decoder: nn.Module, change: Callable[[DecoderInputs], DecoderInputs]
) -> AbstractContextManager[Any]:
    """Has the decoder run on what `change` makes of its arguments."""

    def hook(_: nn.Module, arguments: tuple[Any, ...], named: DecoderInputs) -> tuple[tuple[()], DecoderInputs]:
        names = inspect.signature(decoder.forward).parameters if arguments else ()
        return (), change(dict(zip(names, arguments, strict=False)) | named)

    return decoder.register_forward_pre_hook(hook, with_kwargs=True)


def decoder_given(decoder: nn.Module, **inputs: Any) -> AbstractContextManager[Any]:
    """Gives the decoder these arguments, whatever the model around it passes."""
    return changing_inputs(decoder, lambda given: given | inputs)


def decoder_inputs(model: nn.Module, decoder: nn.Module, inputs: dict[str, Any]) -> DecoderInputs:
    """What the model hands to its decoder, which is not run."""
    found: DecoderInputs = {}

    def keep(given: DecoderInputs) -> DecoderInputs:
        found.update(given)
        raise _DecoderReached

    with changing_inputs(decoder, keep), suppress(_DecoderReached):
        model(**inputs)
    return found


def features_in(inputs: DecoderInputs, is_picture: Tensor) -> Tensor:
    """All that the decoder reads at the pictures' tokens: [tokens, width], with deepstack's levels side by side."""
    return torch.cat([inputs["inputs_embeds"][is_picture], *(inputs.get(_DEEPSTACK) or ())], dim=-1)


def pictures_at(decoder: Any, is_picture: Tensor, features: Tensor) -> AbstractContextManager[Any]:
    """The reverse of `features_in`: the decoder reads the features at the marked tokens, in their order."""

    def insert(inputs: DecoderInputs) -> DecoderInputs:
        embeddings = inputs.get("inputs_embeds")
        if embeddings is None:
            embeddings = decoder.get_input_embeddings()(inputs["input_ids"])
        first, *deeper = features.to(embeddings).split(embeddings.shape[-1], dim=-1)
        changed = {"input_ids": None, "inputs_embeds": embeddings.masked_scatter(is_picture[..., None], first)}
        if deeper:
            changed |= {_DEEPSTACK: deeper, _DEEPSTACK_PLACES: is_picture}
        return inputs | changed

    return changing_inputs(decoder, insert)


@contextmanager
def soft_tokens_at(embedding: nn.Module, is_soft: Tensor, vectors: Tensor) -> Iterator[None]:
    """The marked tokens are embedded as the vectors, [marked tokens, width], in their order."""
    inserted = False

    def insert(_: nn.Module, __: Any, embeddings: Tensor) -> Tensor:
        nonlocal inserted
        # A model may look up other tokens too, such as each one that it generates.
        if embeddings.shape[:-1] != is_soft.shape:
            return embeddings
        inserted = True
        return embeddings.masked_scatter(is_soft[..., None], vectors.to(embeddings))

    with embedding.register_forward_hook(insert):
        yield
    if not inserted:
        raise StepError("this model embeds its prompt in a way that leaves no place for soft tokens")
