"""Decoding with a cache whose tensors stay in place, so that a GPU can replay the whole step as one CUDA graph.

Launching a step's thousand kernels from Python takes several times as long as running them. transformers' own
continuous batching also replays, but it takes only token ids and positions of one axis: no soft tokens, no cached
picture features and no M-RoPE.
"""

import logging
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import pad, scaled_dot_product_attention

from idiomgrid.models.hf.agreement import agrees
from idiomgrid.models.hf.attention import additive, capped_attention, layout_inputs, sliding_window

log = logging.getLogger(__name__)

# Fused attention wants a mask whose rows begin at such a multiple, and would otherwise copy it in each layer.
_ALIGNMENT = 16
# Up to this many rows, a GPU's step takes as long as reading the weights, so dropping some would gain nothing.
_FREE_ROWS = 64


class StaticCache:
    """The keys and values of rows of unequal length, and the layout of a step that adds one token to each."""

    def __init__(self, lengths: Sequence[int], room: int, device: torch.device) -> None:
        """`lengths` are the prompts', and `room` is for that many tokens after the longest."""
        self.lengths = torch.tensor(lengths, device=device)
        """Where each row's next token goes."""
        self.capacity = _aligned(max(lengths) + room)
        self._rows = torch.arange(len(lengths), device=device)
        self._states: dict[tuple[int, str], Tensor] = {}
        """By layer, for keys and values: [row, key head, place, width]."""
        self._masks: dict[int | None, Tensor] = {}

    def fill(self, first_row: int, layer: int, keys: Tensor, values: Tensor) -> None:
        """Takes one layer's states for the prompts of some consecutive rows."""
        for kind, states in (("keys", keys), ("values", values)):
            rows, heads, tokens, width = states.shape
            if (layer, kind) not in self._states:
                self._states[layer, kind] = states.new_zeros(len(self._rows), heads, self.capacity, width)
            self._states[layer, kind][first_row : first_row + rows, :, :tokens] = states

    def keep_rows(self, rows: Tensor) -> None:
        self.lengths, self._rows = self.lengths[rows], self._rows[: len(rows)]
        for name, states in self._states.items():
            self._states[name] = states[rows]

    def grow(self) -> None:
        """For a reply that reasons, and so may be far longer than its answer."""
        more = _aligned(self.capacity // 2)
        self.capacity += more
        for name, states in self._states.items():
            self._states[name] = pad(states, (0, 0, 0, more))

    def begin_step(self) -> None:
        self._masks = {}

    def attend(self, layer: Any, query: Tensor, key: Tensor, value: Tensor, **options: Any) -> Tensor:
        keys, values = self._states[layer.layer_idx, "keys"], self._states[layer.layer_idx, "values"]
        keys[self._rows, :, self.lengths] = key[:, :, 0]
        values[self._rows, :, self.lengths] = value[:, :, 0]
        window = sliding_window(layer.config, layer.layer_idx)
        if window not in self._masks:
            self._masks[window] = self._mask(window, query.dtype)
        mask, scaling = self._masks[window], options.get("scaling")
        if options.get("softcap") is not None:
            return capped_attention(query, keys, values, mask, options["scaling"], options["softcap"])
        # The heads that share keys pass for tokens of one head, so that the keys are not copied for each.
        rows, heads, _, width = query.shape
        grouped_query = query.reshape(rows, keys.shape[1], -1, width)
        attended = scaled_dot_product_attention(grouped_query, keys, values, mask, scale=scaling)
        return attended.reshape(rows, 1, heads, -1)

    def _mask(self, window: int | None, dtype: torch.dtype) -> Tensor:
        distance = self.lengths[:, None] - torch.arange(self.capacity, device=self.lengths.device)
        sees = distance >= 0
        if window is not None:
            sees &= distance < window
        return additive(sees, dtype)[:, None, None]


def _aligned(count: int) -> int:
    return count + -count % _ALIGNMENT


class StaticSteps:
    """Feeds one token to each row that is still going."""

    def __init__(self, model: nn.Module, cache: StaticCache, positions: Tensor) -> None:
        """`positions` are those of each row's next token: [row, 1], or [axis, row, 1]."""
        self._model, self._cache, self._positions = model, cache, positions.contiguous()
        self._device = positions.device
        self._tokens = torch.zeros(len(cache.lengths), 1, dtype=torch.long, device=self._device)
        self._slots = torch.arange(len(cache.lengths), device=self._device)
        """Where in the cache each row that is still going lies."""
        self._longest = int(cache.lengths.max())
        self._may_replay = self._device.type == "cuda"
        self._graph: torch.cuda.CUDAGraph | None = None
        self._logits = torch.empty(0)

    def keep_rows(self, rows: Sequence[int]) -> None:
        """The other rows are done. On a GPU they idle in the batch until a new capture is worth its time."""
        self._slots = self._slots[torch.tensor(rows, device=self._device)]
        held = len(self._tokens)
        if self._may_replay and (held <= _FREE_ROWS or 2 * len(rows) > held):
            return
        self._graph = None
        self._cache.keep_rows(self._slots)
        self._tokens, self._positions = self._tokens[self._slots], self._positions[..., self._slots, :].contiguous()
        self._slots = torch.arange(len(rows), device=self._device)

    def step(self, tokens: Tensor) -> Tensor:
        """The logits that follow these tokens: [row, vocabulary]."""
        # An idle row stays where it is, and writes to the place after its last token.
        if self._longest + 1 >= self._cache.capacity:
            self._graph = None
            self._cache.grow()
        self._tokens[self._slots, 0] = tokens
        if self._graph is not None:
            self._graph.replay()
        elif self._may_replay:
            self._capture()
        else:
            self._logits = self._forward()
        self._longest += 1
        self._cache.lengths[self._slots] += 1
        self._positions[..., self._slots, :] += 1
        return self._logits if len(self._slots) == len(self._tokens) else self._logits[self._slots]

    def _forward(self) -> Tensor:
        """Running it twice does no harm, since it advances nothing."""
        self._cache.begin_step()
        inputs = layout_inputs(self._cache, self._device)
        return self._model(input_ids=self._tokens, position_ids=self._positions, **inputs).logits[:, 0]

    def _capture(self) -> None:
        """Takes this step plainly, and keeps a graph of it if replaying that gives the same logits."""
        self._logits = self._forward()
        graph = torch.cuda.CUDAGraph()
        try:
            _without_waiting(self._forward)
            # NCCL's watchdog thread may call CUDA meanwhile, which the default mode takes for an error.
            with torch.cuda.graph(graph, capture_error_mode="thread_local"):
                replayed = self._forward()
            graph.replay()
            fault = None if agrees(replayed, self._logits) else "its logits differ"
        except torch.OutOfMemoryError:
            raise
        except RuntimeError as error:
            fault = str(error).partition("\n")[0]
        if fault:
            self._may_replay = False
            log.warning("the decoding step is not replayed as a CUDA graph: %s", fault)
        else:
            self._graph, self._logits = graph, replayed


def _without_waiting(work: Callable[[], object]) -> None:
    """Raises RuntimeError if the work waits for the GPU. That cannot be captured, and is safer found out before."""
    before = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(action="ignore"):  # That the mode may miss a wait, which the capture then finds.
        torch.cuda.set_sync_debug_mode("error")
    try:
        work()
    finally:
        torch.cuda.set_sync_debug_mode(before)
