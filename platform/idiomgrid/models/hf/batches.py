"""Pads examples into one batch, with room for soft tokens."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import PreTrainedModel

from idiomgrid.models.hf.backbones.families import Family
from idiomgrid.models.hf.examples import Example, filler_token

_SOFT, _PADDING = -2, -3


@dataclass(frozen=True)
class Batch:
    """All are [batch, token], but for positions, which M-RoPE gives a first axis more."""

    ids: Tensor
    """With a filler for soft tokens and padding."""
    positions: Tensor
    is_token: Tensor
    is_prompt: Tensor
    is_picture: Tensor
    is_soft: Tensor

    def packed(self) -> "Batch":
        """The same tokens in one row, without the padding."""
        places = self.is_token.flatten().nonzero()[:, 0]
        return Batch(**{name: part.flatten(-2)[..., None, places] for name, part in vars(self).items()})


def collate(
    examples: Sequence[Example],
    model: PreTrainedModel,
    family: Family,
    *,
    picture_token: int,
    soft_tokens: int,
    side: str,
    device: torch.device,
) -> Batch:
    def pad(rows: list[Tensor], value: int) -> Tensor:
        return pad_sequence(rows, batch_first=True, padding_value=value, padding_side=side).to(device)

    rows, positions, prompts = [], [], []
    for example in examples:
        row = example["input_ids"]
        if soft_tokens:
            before, after = row.tensor_split([int(example["soft_tokens_at"])])
            row = torch.cat([before, torch.full((soft_tokens,), _SOFT), after])
        rows.append(row)
        positions.append(family.positions(model, example, row == picture_token).movedim(-1, 0))
        prompts.append(torch.arange(len(row)) < int(example["prompt_length"]) + soft_tokens)
    ids = pad(rows, _PADDING)
    return Batch(
        ids=ids.masked_fill(ids < 0, filler_token(picture_token)),
        positions=pad(positions, 0).movedim((0, 1), (-2, -1)),
        is_token=ids != _PADDING,
        is_prompt=pad(prompts, 0),
        is_picture=ids == picture_token,
        is_soft=ids == _SOFT,
    )
