"""Runs a decoder on a prefix tree, in which a token attends to its ancestors only."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import PreTrainedModel

from idiomgrid.models.hf.attention import additive, sliding_window
from idiomgrid.models.hf.backbones.parts import decoder_path
from idiomgrid.models.hf.examples import Example
from idiomgrid.models.prefix_tree import PrefixTree

LAYER_KINDS = ("full_attention", "sliding_attention")
"""The kinds of layer whose masks a tree can stand in for."""
_LEAST_SAVING = 0.15
"""A masked pass over all tokens at once is slower for each token, so it has to spare this share of them."""
_MOST_NODES = 4096
"""Attention within the tree costs the square of its size."""


def takes_trees(model: PreTrainedModel) -> bool:
    """Whether the decoder should take its order from position ids and the mask alone.

    This rules out what the short examples of `checks.py` cannot show, as it acts on long texts only.
    """
    config = model.config.get_text_config()
    # These rescale every position by the longest text of the pass.
    rescales = any(kind in str(getattr(config, "rope_parameters", "")) for kind in ("dynamic", "longrope"))
    # These choose the tokens that a token sees by their places in the pass.
    is_sparse = any(getattr(config, name, None) for name in ("attention_chunk_size", "index_topk"))
    only_attends = set(getattr(config, "layer_types", None) or ()) <= set(LAYER_KINDS) and not model._is_stateful
    decoder = model.get_submodule(decoder_path(model))
    takes_any_mask = type(model).__module__.startswith("transformers.") and decoder._supports_attention_backend
    return only_attends and takes_any_mask and not (rescales or is_sparse)


def additive_mask(sees: Tensor, dtype: torch.dtype) -> Tensor:
    return additive(sees, dtype)[None, None]


def logits_only_at(model: Any, wanted: Tensor) -> AbstractContextManager[Any]:
    return model.get_output_embeddings().register_forward_pre_hook(lambda _, arguments: arguments[0][:, wanted])


def shared_answer_logits(model: PreTrainedModel, examples: Sequence[Example]) -> Tensor | None:
    """The logits that predict each answer token, with what the texts begin with in common computed once.

    None where packed rows are as fast, or where a sliding window would hide part of a text.
    """
    texts = [example["input_ids"][:-1].tolist() for example in examples]
    tree, longest = PrefixTree(texts), max(map(len, texts))
    if len(tree) > min((1 - _LEAST_SAVING) * sum(map(len, texts)), _MOST_NODES):
        return None
    if longest > (sliding_window(model.config.get_text_config()) or longest):
        return None
    nodes, ids = np.arange(len(tree)), np.zeros(len(tree), np.int64)
    for path, text in zip(tree.paths, texts, strict=True):
        ids[path] = text
    wanted = np.concatenate(
        [path[int(example["prompt_length"]) - 1 :] for path, example in zip(tree.paths, examples, strict=True)]
    )
    tokens, places, sees, depth = (
        torch.from_numpy(array).to(model.device) for array in (ids, wanted, tree.is_ancestor(nodes, nodes), tree.depth)
    )
    mask = additive_mask(sees, model.get_input_embeddings().weight.dtype)
    with logits_only_at(model, places):
        return model(input_ids=tokens[None], attention_mask=mask, position_ids=depth[None], use_cache=False).logits[0]
