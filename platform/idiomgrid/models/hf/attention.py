"""The attention that we give a decoder, through transformers' own interface for that.

A call to the model may bring a `layout`, which then says what each token sees. Without one, attention is as usual.
"""

from typing import Any, Protocol

import torch
from torch import Tensor, nn
from torch.nn.functional import dropout
from transformers import AttentionInterface, PreTrainedConfig
from transformers.masking_utils import AttentionMaskInterface, sdpa_mask
from transformers.modeling_utils import ALL_ATTENTION_FUNCTIONS

IMPLEMENTATION = "idiomgrid"


class Layout(Protocol):
    """How the tokens of a pass belong to texts."""

    def attend(self, layer: Any, query: Tensor, key: Tensor, value: Tensor, **options: Any) -> Tensor:
        """From [row, head, token, width] to [row, token, head, width]. `layer` is the attention module."""


def layout_inputs(layout: Layout, device: torch.device) -> dict[str, Any]:
    """Keywords for the model's `forward`. Given a mask of four axes, transformers builds none, and we read none."""
    no_mask = torch.empty((1, 1, 0, 0), dtype=torch.bool, device=device)
    return {"layout": layout, "attention_mask": no_mask, "use_cache": False}


def can_take_layouts(config: PreTrainedConfig) -> bool:
    """Whether a decoder's attention is of the usual kind. One that is eager for a reason other than a cap is not."""
    return caps_scores(config) or config._attn_implementation in ("sdpa", IMPLEMENTATION)


def choose_attention(config: PreTrainedConfig, *, takes_layouts: bool) -> None:
    """Gives a decoder our attention, or its own back. It stays set, as checkpointed layers run again after a pass."""
    if takes_layouts and can_take_layouts(config):
        config._attn_implementation = IMPLEMENTATION
    elif config._attn_implementation == IMPLEMENTATION:
        config._attn_implementation = "eager" if caps_scores(config) else "sdpa"


def caps_scores(config: PreTrainedConfig) -> bool:
    """Whether the decoder caps its attention scores, as Gemma 2 does. transformers must then run it eagerly."""
    return bool(getattr(config.get_text_config(), "attn_logit_softcapping", None))


def attend(layer: nn.Module, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, **options: Any) -> Tensor:
    """Attention within each row. Without a mask it is causal."""
    if options.get("softcap") is None:
        return ALL_ATTENTION_FUNCTIONS["sdpa"](layer, query, key, value, mask, **options)[0]
    if mask is None:
        mask = torch.ones(query.shape[2], key.shape[2], dtype=torch.bool, device=query.device)
        mask = mask.tril() if query.shape[2] > 1 else mask
    return capped_attention(query, key, value, mask, options["scaling"], options["softcap"], options.get("dropout", 0))


def capped_attention(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor, scaling: float, cap: float, dropout_rate: float = 0
) -> Tensor:
    """Gemma 2's attention, whose scores are `cap * tanh(score / cap)`. None of torch's fused kernels can do that.

    transformers' eager form copies the keys for each query head, and makes eight passes over the scores, some in
    fp32. This one makes three.
    """
    rows, heads, tokens, width = query.shape
    grouped_query = (query * (scaling / cap)).reshape(rows, key.shape[1], -1, width)
    squashed = (grouped_query @ key.mT).tanh_().view(rows, heads, tokens, -1)
    if mask.dtype == torch.bool:
        mask = additive(mask, query.dtype)
    weights = torch.add(mask, squashed, alpha=cap).softmax(-1)
    weights = dropout(weights, dropout_rate).view(*grouped_query.shape[:-1], -1)
    return (weights @ value).view(rows, heads, tokens, -1).transpose(1, 2).contiguous()


def additive(sees: Tensor, dtype: torch.dtype) -> Tensor:
    """A mask to add to the scores: 0 where a token sees another, and the least number where it does not."""
    return torch.zeros_like(sees, dtype=dtype).masked_fill_(~sees, torch.finfo(dtype).min)


def sliding_window(config: Any, layer: int | None = None) -> int | None:
    """How many tokens a sliding window shows, the token itself included. None where there is no such window.

    Args:
        config: The decoder's. Without `layer_types`, all its layers are alike.
        layer: The index of one layer. Default: any layer that has a window.
    """
    kinds = getattr(config, "layer_types", None)
    if kinds and "sliding_attention" not in (kinds if layer is None else [kinds[layer]]):
        return None
    return getattr(config, "sliding_window", None)


def _attention(
    layer: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    *,
    layout: Layout | None = None,
    **options: Any,
) -> tuple[Tensor, None]:
    if layout is None:
        return attend(layer, query, key, value, attention_mask, **options), None
    return layout.attend(layer, query, key, value, **options), None


AttentionInterface.register(IMPLEMENTATION, _attention)
AttentionMaskInterface.register(IMPLEMENTATION, sdpa_mask)
