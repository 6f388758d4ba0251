"""LoRA's arithmetic, with fewer passes over the wide activations than PEFT's layer makes."""

from typing import Any

import torch
from peft.tuners import lora
from torch import Tensor, nn
from torch.nn.functional import linear


class ScaledEarly(lora.Linear):
    """PEFT's layer, but scaling the narrow vector between A and B, which saves two passes over the wide output."""

    def forward(self, inputs: Tensor) -> Tensor:
        down, up = self.lora_A["default"], self.lora_B["default"]
        narrow = down(self.lora_dropout["default"](inputs.to(next(down.parameters()).dtype)))
        return (self.base_layer(inputs) + up(narrow * self.scaling["default"])).to(inputs.dtype)


class AddedInPlace(ScaledEarly):
    """Adds the low-rank product into the frozen one as it is computed, forward and backward."""

    def forward(self, inputs: Tensor) -> Tensor:
        base, down, up = self.base_layer, self.lora_A["default"].weight, self.lora_B["default"].weight
        if down.dtype != inputs.dtype:
            return super().forward(inputs)
        rows = inputs.reshape(-1, inputs.shape[-1])
        outputs = _LowRankSum.apply(rows, base.weight, base.bias, down, up, self.scaling["default"])
        return outputs.view(*inputs.shape[:-1], -1)


def add_in_place(model: nn.Module) -> None:
    """For the layers that allow it. They then call none of their parts, so nothing may hang hooks on those."""
    for layer in model.modules():
        if type(layer) is not ScaledEarly or type(layer.base_layer) is not nn.Linear:
            continue
        is_frozen = not any(parameter.requires_grad for parameter in layer.base_layer.parameters())
        if is_frozen and isinstance(layer.lora_dropout["default"], nn.Identity):
            layer.__class__ = AddedInPlace


class _LowRankSum(torch.autograd.Function):
    """`linear(rows, weight, bias) + scale * rows @ down.T @ up.T`, where the weight and the bias are frozen."""

    @staticmethod
    def forward(
        context: Any, rows: Tensor, weight: Tensor, bias: Tensor | None, down: Tensor, up: Tensor, scale: float
    ) -> Tensor:
        narrow = linear(rows, down).mul_(scale)
        context.save_for_backward(rows, weight, down, up, narrow)
        context.scale = scale
        return linear(rows, weight, bias).addmm_(narrow, up.T)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, None, None, Tensor, Tensor, None]:
        rows, weight, down, up, narrow = context.saved_tensors
        of_narrow = (gradient @ up).mul_(context.scale)
        of_rows = (gradient @ weight).addmm_(of_narrow, down) if context.needs_input_grad[0] else None
        return of_rows, None, None, of_narrow.T @ rows, gradient.T @ narrow, None
