"""All of a model's trained parameters as one vector."""

from collections.abc import Iterable, Mapping

import torch
from torch import Tensor, nn


class FlatParameters(nn.Module):
    """What DeepSpeed trains under ZeRO-2, in place of the model.

    DeepSpeed runs several hooks and small kernels for each parameter on each step. LoRA has hundreds of parameters,
    and a GPU would stand idle meanwhile.
    """

    def __init__(self, parameters: Mapping[str, nn.Parameter]) -> None:
        super().__init__()
        self._originals = dict(parameters)
        self.vector = nn.Parameter(flatten(parameter.detach() for parameter in parameters.values()))

    def share_memory_with_model(self) -> None:
        """Makes the model's parameters views of the vector. Call it once DeepSpeed has given the vector its place."""
        for name, view in self.split(self.vector.data).items():
            self._originals[name].data = view

    def split(self, vector: Tensor) -> dict[str, Tensor]:
        """Views of a vector of this layout, by the parameters' names and in their shapes."""
        parts = vector.split([parameter.numel() for parameter in self._originals.values()])
        named = zip(self._originals.items(), parts, strict=True)
        return {name: part.view(parameter.shape) for (name, parameter), part in named}

    def join(self, tensors: Mapping[str, Tensor]) -> Tensor:
        """The inverse of `split`."""
        return flatten(tensors[name] for name in self._originals)


def flatten(tensors: Iterable[Tensor]) -> Tensor:
    return torch.cat([tensor.flatten() for tensor in tensors])
