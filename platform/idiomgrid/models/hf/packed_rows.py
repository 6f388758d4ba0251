"""Examples one after another in a single row, so that no layer works on padding."""

from collections.abc import Callable, Collection
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from idiomgrid.models.hf.attention import attend, sliding_window

KeepStates = Callable[[int, Tensor, Tensor], None]
"""Is given each layer's index, and its keys and values as [example, head, token, width]."""


class PackedRows:
    """A layout in which each example sees only itself.

    Attention is a few hundredths of a decoder's work. So for it alone the examples are spread into padded rows, where
    every device has a fast kernel for any mask.
    """

    def __init__(
        self, is_token: Tensor, looks_ahead: Tensor, two_way_layers: Collection[str], keep: KeepStates | None = None
    ) -> None:
        """Both masks are [example, token], padded on the right.

        In the kinds of layer that `two_way_layers` names, the tokens of one run of `looks_ahead` all see each other.
        """
        self._two_way_layers = two_way_layers
        self.shape = is_token.shape
        self._places = is_token.flatten().nonzero()[:, 0]
        self._padding = (~is_token).flatten().nonzero()[:, 0]
        self._sources = is_token.flatten().cumsum(0) - 1
        starts_block = looks_ahead & ~pad(looks_ahead[:, :-1], (1, 0))
        # 0 for a token that is in no block.
        self._blocks = starts_block.cumsum(1) * looks_ahead if looks_ahead.any() else None
        self._masks: dict[int | None, Tensor | None] = {}
        self._keep = keep

    def attend(self, layer: Any, query: Tensor, key: Tensor, value: Tensor, **options: Any) -> Tensor:
        query, key, value = (self._in_rows(states) for states in (query, key, value))
        if self._keep:
            self._keep(layer.layer_idx, key, value)
        window = sliding_window(layer.config, layer.layer_idx)
        if window not in self._masks:
            self._masks[window] = self._mask(window)
        attended = attend(layer, query, key, value, self._masks[window], **options)
        return _Linear.apply(attended.flatten(0, 1), self._pack, self._spread)[None]

    def _in_rows(self, states: Tensor) -> Tensor:
        """From [1, head, all tokens, width] to [example, head, token, width]."""
        # Not `states[0]`, whose gradient would be a copy.
        spread = _Linear.apply(states.squeeze(0).transpose(0, 1), self._spread, self._pack)
        return spread.unflatten(0, self.shape).transpose(1, 2)

    def _spread(self, packed: Tensor) -> Tensor:
        return packed.index_select(0, self._sources).index_fill_(0, self._padding, 0)

    def _pack(self, spread: Tensor) -> Tensor:
        return spread.index_select(0, self._places)

    def _mask(self, window: int | None) -> Tensor | None:
        """None where attention is simply causal. Padding is on the right, where no token looks."""
        tokens = self.shape[1]
        is_windowed = window is not None and window < tokens
        kind = "full_attention" if window is None else "sliding_attention"
        blocks = self._blocks if kind in self._two_way_layers else None
        if blocks is None and not is_windowed:
            return None
        places = torch.arange(tokens, device=self._places.device)
        distance = (places[:, None] - places)[None]
        sees = distance >= 0
        if blocks is not None:
            same_block = blocks[:, :, None] == blocks[:, None, :]
            sees = sees | (same_block & (blocks[:, :, None] > 0))
        if window is not None:
            sees = sees & (distance < window)
        return sees[:, None]


class _Linear(torch.autograd.Function):
    """A linear map whose transpose is known. For a selection of rows, autograd's own would add them up one by one."""

    @staticmethod
    def forward(context: Any, states: Tensor, mapping: Any, transpose: Any) -> Tensor:
        context.transpose = transpose
        return mapping(states)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return context.transpose(gradient), None, None
