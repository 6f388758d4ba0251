"""From the signal encoders' states to four vectors that the decoder reads as tokens."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import rms_norm
from torch.nn.utils.rnn import pad_sequence

from idiomgrid.builtin.hybrid_moe.experts import Experts, Linears
from idiomgrid.builtin.hybrid_moe.ips import AttentionPooling, Ips
from idiomgrid.builtin.hybrid_moe.settings import HybridMoe

Example = Mapping[str, Tensor]
"""An item's `text_states` and, if it has a picture, its `picture_states`."""


class SoftTokens(nn.Module):
    """`scale` is the root mean square of the decoder's embeddings, which every soft token is given too."""

    count = 4

    def __init__(
        self,
        settings: HybridMoe,
        *,
        experts: bool,
        ips: bool,
        width: int,
        picture_width: int,
        decoder_width: int,
        scale: float,
    ) -> None:
        super().__init__()
        self.scale, self.picture_width = scale, picture_width
        # In this order, the parts that variants have in common start from the same values.
        self.resize = nn.Identity() if picture_width == width else nn.Linear(picture_width, width, bias=False)
        self.project = Linears(self.count, width, decoder_width)
        self.pooling = AttentionPooling(width)
        self.text_norm, self.picture_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.mixer = Experts(width, settings) if experts else _control(width, settings)
        self.ips = Ips(width) if ips else None

    def forward(self, examples: Sequence[Example]) -> Tensor:
        """[batch, 4, decoder width]: the mixer's outputs for text and picture, then its two inputs."""
        pooled = self._pool(examples)
        vectors = torch.cat([self.mixer(pooled.flatten(0, 1)).view_as(pooled), pooled], 1)
        tokens = self.project(vectors.transpose(0, 1)).transpose(0, 1)
        return self.scale * rms_norm(tokens, tokens.shape[-1:], eps=1e-6)

    def routing(self, examples: Sequence[Example]) -> Tensor | None:
        """The gates' weights as [batch, modality, module, expert]. None for the control, which has no experts."""
        if not isinstance(self.mixer, Experts):
            return None
        return self.mixer.gates(self._pool(examples).flatten(0, 1)).unflatten(0, (-1, 2))

    def _pool(self, examples: Sequence[Example]) -> Tensor:
        like = next(self.parameters())
        blank = torch.zeros(1, self.picture_width)
        texts = [example["text_states"].to(like) for example in examples]
        pictures = [example.get("picture_states", blank).to(like) for example in examples]
        resized = self.resize(torch.cat(pictures)).split([len(picture) for picture in pictures])
        rows = [row for pair in zip(texts, resized, strict=True) for row in pair]
        states = pad_sequence(rows, batch_first=True).unflatten(0, (-1, 2))
        lengths = torch.tensor([len(row) for row in rows], device=like.device).view(-1, 2, 1)
        present = torch.arange(states.shape[2], device=like.device) < lengths
        pooled = self.pooling(states, present)
        if self.ips is not None:
            pooled = pooled + self.ips(pooled, states, present)
        return torch.stack([self.text_norm(pooled[:, 0]), self.picture_norm(pooled[:, 1])], 1)


def _control(width: int, settings: HybridMoe) -> nn.Module:
    """One MLP with as many parameters as IPS and the experts together."""
    with torch.device("meta"):
        replaced = nn.ModuleList([Ips(width), Experts(width, settings)])
    hidden = round((sum(parameter.numel() for parameter in replaced.parameters()) - width) / (2 * width + 1))
    return nn.Sequential(nn.Linear(width, hidden), nn.GELU(), nn.Linear(hidden, width))
