"""How likely a model finds continuations of prompts.

All the texts go through the model as one prefix tree: a token attends to its ancestors only, so shots, a picture, a
context and the first words of two options are each computed once, and nothing is padded.
"""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import linear, pad
from transformers import DynamicCache

from idiomgrid.models.hf.attention import sliding_window
from idiomgrid.models.hf.backbones.families import is_encoder_decoder
from idiomgrid.models.hf.backbones.inserts import decoder_given
from idiomgrid.models.hf.backbones.pictures import picture_features
from idiomgrid.models.hf.examples import GRID, Example, pixels_of, with_features
from idiomgrid.models.hf.generative_model import GenerativeModel
from idiomgrid.models.hf.plain import PlainModel
from idiomgrid.models.hf.tree_attention import LAYER_KINDS, additive_mask, logits_only_at
from idiomgrid.models.prefix_tree import PrefixTree

# A CPU is saturated by few tokens, and attention within a pass costs their square.
_TOKENS_AT_ONCE = {"cpu": 256, "cuda": 2048}
_ROWS_TO_COLLATE = 256


def continued(prompt: Example, tokens: Sequence[int]) -> Example:
    """The prompt's example, with these tokens as its answer."""
    ids = prompt["input_ids"][: int(prompt["prompt_length"])]
    return prompt | {"input_ids": torch.cat([ids, torch.tensor(tokens, dtype=ids.dtype)])}


@torch.inference_mode()
def token_log_probabilities(
    network: GenerativeModel,
    examples: Sequence[Example],
    starts: Sequence[int] | None = None,
    *,
    tokens_at_once: int | None = None,
) -> list[NDArray[np.float64]]:
    """The log-probability of each answer token, example by example. The more are given at once, the more is shared.

    With `starts`, those of the prompt's tokens from that index on come first, less those that the model does not
    predict: the very first, a picture's, and all that it reads in both directions.
    """
    size = tokens_at_once or _TOKENS_AT_ONCE[next(network.parameters()).device.type]
    if not (starts and network.scores_prompts):
        starts = [int(example["prompt_length"]) for example in examples]
    contents = _Contents(network)
    rows = _rows(network, [contents.with_features(example) for example in examples], starts, contents)
    # A pass rounds each place in it differently, which must not part two equal texts.
    keys = [(row.prompt, tuple(row.keys), row.is_read.tobytes()) for row in rows]
    distinct = dict(zip(keys, rows, strict=True))
    if isinstance(network, PlainModel):
        read = _after_encoder if is_encoder_decoder(network.backbone.config) else _one_by_one
    else:
        read = _shared if _can_share(network, rows) else _unshared
    values = dict(zip(distinct, read(network, list(distinct.values()), size), strict=True)) if rows else {}
    return [values[key] for key in keys]


class _Contents:
    """Negative numbers for what is no token, equal where the contents are; and each picture's features, made once."""

    def __init__(self, network: GenerativeModel) -> None:
        self._network = network
        self._numbers: dict[object, int] = {}
        self._digests: dict[int, tuple[Any, ...]] = {}
        self._features: dict[int, Tensor] = {}

    def number(self, content: object) -> int:
        return self._numbers.setdefault(content, -1 - len(self._numbers))

    def of(self, example: Example, names: Sequence[str]) -> int:
        return self.number(tuple((name, self._digest(example[name])) for name in names if name in example))

    def of_pictures(self, example: Example) -> int:
        return self.of(example, ["picture_features", GRID, *sorted(pixels_of(example))])

    def with_features(self, example: Example) -> Example:
        if self._network.takes_pixels or not pixels_of(example) or "picture_features" in example:
            return example
        picture = self.of_pictures(example)
        if picture not in self._features:
            self._features[picture] = picture_features(self._network.backbone, example)
        return with_features(example, {"picture_features": self._features[picture]})

    def _digest(self, tensor: Tensor) -> tuple[Any, ...]:
        if id(tensor) not in self._digests:
            raw = tensor.cpu().contiguous().flatten().view(torch.uint8).numpy()
            self._digests[id(tensor)] = (tensor.shape, hashlib.sha256(raw.data).digest())
        return self._digests[id(tensor)]


@dataclass(frozen=True)
class _Row:
    """An example as the decoder reads it, soft tokens included. The arrays have an entry for each token."""

    example: Example
    prompt: int
    """Equal where two rows have the same prompt, picture and signals."""
    keys: list[int]
    """Where two rows' keys begin alike, the model's states there are the same."""
    ids: NDArray[np.int64]
    positions: NDArray[np.int64]
    is_picture: NDArray[np.bool_]
    is_soft: NDArray[np.bool_]
    is_read: NDArray[np.bool_]
    blocks: list[slice]
    """Runs of tokens that all see each other."""

    @classmethod
    def of(cls, example: Example, collated: dict[str, NDArray[Any]], start: int, contents: _Contents) -> "_Row":
        """`collated` has the example's ids, positions and masks, without padding."""
        ids, positions = collated["ids"], collated["positions"]
        is_picture, is_soft = collated["is_picture"], collated["is_soft"]
        keys, is_text = ids.copy(), ~(is_picture | is_soft)
        words = example["input_ids"][: int(example["prompt_length"])].numpy().tobytes()
        prompt = contents.number((words, contents.of(example, sorted(example.keys() - {"input_ids"}))))
        keys[is_picture], keys[is_soft] = contents.of_pictures(example), prompt
        is_read = is_text & (np.cumsum(~is_soft) > max(start, 1))

        blocks, at = [], 0
        for looks_ahead, run in groupby(collated["looks_ahead"].tolist()):
            block = slice(at, at := at + len(list(run)))
            if looks_ahead:
                keys[block], is_read[block] = contents.number(keys[block].tobytes()), False
                blocks.append(block)
        return cls(example, prompt, keys.tolist(), ids, positions, is_picture, is_soft, is_read, blocks)


def _rows(
    network: GenerativeModel, examples: Sequence[Example], starts: Sequence[int], contents: _Contents
) -> list[_Row]:
    """Collated in batches and on the CPU, since a trip to a GPU for each row takes longer than scoring it there."""
    rows = []
    for first in range(0, len(examples), _ROWS_TO_COLLATE):
        chosen = examples[first : first + _ROWS_TO_COLLATE]
        batch = network.collate(chosen, "right", device=torch.device("cpu"))
        padded = {name: part.numpy() for name, part in vars(batch).items()}
        padded["looks_ahead"] = network.looks_ahead(batch).numpy()
        for line, length in enumerate(padded["is_token"].sum(1)):
            collated = {name: part[..., line, :length] for name, part in padded.items()}
            rows.append(_Row.of(chosen[line], collated, starts[first + line], contents))
    return rows


def _can_share(network: GenerativeModel, rows: Sequence[_Row]) -> bool:
    config = network.language_model.config.get_text_config()
    longest_block = max((block.stop - block.start for row in rows for block in row.blocks), default=0)
    # Families disagree on how a window cuts a block.
    return network.reads_trees and longest_block <= (sliding_window(config) or longest_block)


def _shared(network: GenerativeModel, rows: Sequence[_Row], size: int) -> list[NDArray[np.float64]]:
    tree, model = PrefixTree([row.keys for row in rows]), network.language_model
    ids, block = np.zeros(len(tree), np.int64), np.zeros(len(tree), np.int64)
    positions = np.zeros((*rows[0].positions.shape[:-1], len(tree)), np.int64)
    is_picture, is_soft, is_read = (np.zeros(len(tree), bool) for _ in range(3))
    for row, path in zip(rows, tree.paths, strict=True):
        ids[path], positions[..., path] = row.ids, row.positions
        is_picture[path], is_soft[path] = row.is_picture, row.is_soft
        is_read[path] |= row.is_read
        for run in row.blocks:
            block[path[run]] = path[run.start] + 1
    # A token's probability is read at its parent.
    targets = np.flatnonzero(is_read)
    targets = targets[np.argsort(tree.parent[targets], kind="stable")]
    sources = tree.parent[targets]

    def tensor(array: NDArray[Any]) -> Tensor:
        return torch.from_numpy(array).to(model.device)

    dtype = model.get_input_embeddings().weight.dtype
    values, cache, cached = np.zeros(len(tree)), DynamicCache(), np.empty(0, np.int64)
    for nodes in tree.inner_nodes(size, block):
        # Of all that came before, only the first node's ancestors can matter from here on.
        kept = np.flatnonzero(tree.end[cached] > nodes[0])
        kept_places = tensor(kept)
        for layer in cache.layers:
            layer.keys, layer.values = layer.keys[:, :, kept_places], layer.values[:, :, kept_places]
        cached = np.concatenate([cached[kept], nodes])
        ancestors = tensor(tree.is_ancestor(nodes, cached))
        # The squares are made on the device.
        same_block = (tensor(block[nodes, None]) == tensor(block[cached])) & tensor(block[cached] > 0)
        distance = tensor(tree.depth[nodes, None]) - tensor(tree.depth[cached])
        masks = _masks(network, ancestors, same_block, distance, dtype)
        pictures, soft_tokens = _inserts(network, rows, tree, nodes[is_picture[nodes] | is_soft[nodes]])

        here = slice(*np.searchsorted(sources, [nodes[0], nodes[-1] + 1]))
        wanted, source_of = np.unique(np.searchsorted(nodes, sources[here]), return_inverse=True)
        # Only the decoder takes a mask for each kind of layer, and not every model around it.
        several = isinstance(masks, dict)
        with (
            logits_only_at(model, tensor(wanted)),
            _unrounded(network, tensor(ids[targets[here]])),
            network.inserting(tensor(is_picture[None, nodes]), pictures, tensor(is_soft[None, nodes]), soft_tokens),
            decoder_given(network.decoder, attention_mask=masks),
        ):
            logits = model(
                input_ids=tensor(ids[None, nodes]),
                attention_mask=masks["full_attention"] if several else masks,
                position_ids=tensor(positions[..., None, nodes]),
                past_key_values=cache,
                use_cache=True,
            ).logits[0]
        values[targets[here]] = _picked(logits, tensor(source_of), tensor(ids[targets[here]]))
        del logits
    return [values[path[row.is_read]] for row, path in zip(rows, tree.paths, strict=True)]


def _inserts(
    network: GenerativeModel, rows: Sequence[_Row], tree: PrefixTree, nodes: NDArray[np.int64]
) -> tuple[Tensor | None, Tensor | None]:
    """The picture features and the soft tokens that these nodes stand for, each in the nodes' order."""
    pictures: list[Tensor] = []
    soft_tokens: list[Tensor] = []
    for owner, run in groupby(nodes, tree.owner.__getitem__):
        row = rows[owner]
        is_wanted = np.zeros(len(row.keys), bool)
        is_wanted[tree.depth[list(run)]] = True
        own_pictures, own_soft_tokens = network.inserts([row.example])
        if own_pictures is not None:
            pictures.append(own_pictures[torch.from_numpy(is_wanted[row.is_picture])])
        if own_soft_tokens is not None:
            soft_tokens.append(own_soft_tokens[torch.from_numpy(is_wanted[row.is_soft])])
    return torch.cat(pictures) if pictures else None, torch.cat(soft_tokens) if soft_tokens else None


def _masks(
    network: GenerativeModel, ancestors: Tensor, same_block: Tensor, distance: Tensor, dtype: torch.dtype
) -> Any:
    """The decoder's mask or, where it has layers with and without a sliding window, a mask for each kind."""
    config = network.language_model.config.get_text_config()
    sees = {kind: ancestors | same_block if kind in network.two_way_layers else ancestors for kind in LAYER_KINDS}
    window = sliding_window(config)
    if window is None:
        return additive_mask(sees["full_attention"], dtype)
    windowed = additive_mask(sees["sliding_attention"] & (distance < window), dtype)
    if not getattr(config, "layer_types", None):
        return windowed
    return {"full_attention": additive_mask(sees["full_attention"], dtype), "sliding_attention": windowed}


def _unrounded(network: GenerativeModel, tokens: Tensor) -> AbstractContextManager[Any]:
    """Computes these tokens' logits in fp32. In bf16 a logit of 20 moves in steps of 1/8, so letters would tie."""
    head = network.language_model.get_output_embeddings()
    if type(head) is not nn.Linear or head.weight.dtype == torch.float32 or network.has_own_layers:
        return nullcontext()
    tokens = tokens.unique().to(head.weight.device)
    weight, bias = head.weight[tokens].float(), None if head.bias is None else head.bias[tokens].float()
    return head.register_forward_hook(
        lambda _, states, logits: logits.float().index_copy_(-1, tokens, linear(states[0].float(), weight, bias))
    )


def _picked(logits: Tensor, places: Tensor, tokens: Tensor) -> NDArray[np.float64]:
    """The log-softmax at these places only. A few rows at a time, since a copy of the logits would set the peak."""
    totals = torch.cat([rows.float().logsumexp(-1) for rows in logits.split(16)])
    return (logits[places, tokens].float() - totals[places]).cpu().double().numpy()


def _batches(rows: Sequence[_Row], size: int) -> Iterator[list[int]]:
    """Indices of rows that are about equally long, with about `size` tokens together."""
    waiting = sorted(range(len(rows)), key=lambda index: -len(rows[index].keys))
    start = 0
    while start < len(waiting):
        yield waiting[start : (start := start + max(1, size // len(rows[waiting[start]].keys)))]


def _unshared(network: GenerativeModel, rows: Sequence[_Row], size: int) -> list[NDArray[np.float64]]:
    values: dict[int, NDArray[np.float64]] = {}
    for chosen in _batches(rows, size):
        examples = [rows[index].example for index in chosen]
        batch = network.collate(examples, "right")
        is_read = torch.zeros_like(batch.is_token)
        for line, index in zip(is_read, chosen, strict=True):
            line[: len(rows[index].is_read)] = torch.from_numpy(rows[index].is_read)
        positions = {"position_ids": batch.positions} if batch.positions.ndim == 3 else {}
        with _unrounded(network, batch.ids[is_read]):
            logits = network.read(examples, batch, pad(is_read[:, 1:], (0, 1)), use_cache=False, **positions).logits[0]
        picked = _picked(logits, torch.arange(len(logits)), batch.ids[is_read])
        values |= zip(chosen, np.split(picked, is_read.sum(1).cumsum(0).tolist()[:-1]), strict=True)
    return [values[index] for index in range(len(rows))]


def _one_by_one(network: Any, rows: Sequence[_Row], size: int) -> list[NDArray[np.float64]]:
    """For a PlainModel."""
    values = []
    for row in rows:
        tokens, places = torch.from_numpy(row.ids[row.is_read]), torch.from_numpy(np.flatnonzero(row.is_read))
        with _unrounded(network, tokens):
            logits = network.token_logits(row.example)
        values.append(_picked(logits[places - 1], torch.arange(len(tokens)), tokens))
    return values


def _after_encoder(network: GenerativeModel, rows: Sequence[_Row], size: int) -> list[NDArray[np.float64]]:
    """An encoder reads the prompt in both directions, so only the answer is scored."""
    values: dict[int, NDArray[np.float64]] = {}
    for chosen in _batches(rows, size):
        examples = [rows[index].example for index in chosen]
        answers = [example["input_ids"][int(example["prompt_length"]) :] for example in examples]
        with _unrounded(network, torch.cat(answers)):
            logits = network.answer_logits(examples)
        picked = _picked(logits, torch.arange(len(logits)), torch.cat(answers))
        values |= zip(chosen, np.split(picked, np.cumsum([len(answer) for answer in answers])[:-1]), strict=True)
    return [values[index] for index in range(len(rows))]
