"""Liger's fused kernels for a decoder's element-wise work, when it trains on a GPU.

Unfused, that work takes as long as two thirds of the matrix products. Compiling the layers gains about as much, but
takes over a minute to warm up, which is longer than a whole training of a thousand examples.

Modules are recognised by their parts, not by their family. Each compares the kernel with its own `forward` on first
use, so a module that only looks like the usual one keeps its own.
"""

import logging
from collections.abc import Callable, Sequence
from functools import cache, partial
from types import FunctionType, MethodType
from typing import Any

import torch
from torch import Tensor, nn

from idiomgrid.models.hf.agreement import agrees

log = logging.getLogger(__name__)

_ROTATION = "apply_rotary_pos_emb"
_PROBE_TOKENS = 64

Kernel = Callable[..., Any]


def fuse(decoder: nn.Module) -> None:
    """Replaces the `forward` of the decoder's RMS norms, gated MLPs and rotary embeddings."""
    for module in decoder.modules():
        name = type(module).__name__
        if name.endswith("RMSNorm"):
            # Gemma's norms multiply by one more than their weight.
            kernels = [partial(_rms_norm, module, 0.0, "llama"), partial(_rms_norm, module, 1.0, "gemma")]
            module.forward = FirstThatAgrees(name, module, module.forward, kernels)
        elif all(hasattr(module, part) for part in ("gate_proj", "up_proj", "down_proj", "act_fn")):
            module.forward = FirstThatAgrees(name, module, module.forward, [partial(_gated_mlp, module)])
        elif _ROTATION in type(module).forward.__code__.co_names:
            _fuse_rotation(name, module)


@cache
def _warn_once(message: str) -> None:
    log.warning(message)


class FirstThatAgrees:
    """Stands for a function of tensors. On its first call it chooses a kernel with the same outputs and gradients."""

    def __init__(self, name: str, module: nn.Module, plain: Kernel, kernels: Sequence[Kernel]) -> None:
        self._name, self._module, self._plain, self._kernels = name, module, plain, kernels
        self.chosen: Kernel | None = None

    def __call__(self, *tensors: Tensor, **options: Any) -> Any:
        if options:
            return self._plain(*tensors, **options)
        if self.chosen is None:
            self.chosen = self._choose(tensors)
        return self.chosen(*tensors)

    def _choose(self, tensors: Sequence[Tensor]) -> Kernel:
        cause = "its results differ"
        for kernel in self._kernels:
            try:
                if all(map(agrees, self._probe(kernel, tensors), self._probe(self._plain, tensors))):
                    return kernel
            except torch.OutOfMemoryError:
                raise  # That is no verdict on the kernel: the caller tries a smaller batch.
            except Exception as error:  # Triton has many kinds, such as for a missing C compiler.
                cause = repr(error)
        _warn_once(f"{self._name} runs without its fused kernel: {cause}")
        return self._plain

    def _probe(self, function: Kernel, tensors: Sequence[Tensor]) -> list[Tensor]:
        """The outputs for the first few tokens, without dropout, and the gradient of the first input."""
        was_training = self._module.training
        # Activation checkpointing counts the tensors that a pass saves, and must not see these.
        unseen = torch.autograd.graph.saved_tensors_hooks(Tensor.detach, Tensor.detach)
        try:
            self._module.eval()
            with torch.enable_grad(), unseen:
                first, *others = (tensor.detach()[..., :_PROBE_TOKENS, :].clone() for tensor in tensors)
                found = function(first.requires_grad_().clone(), *others)
                outputs = [found] if isinstance(found, Tensor) else list(found)
                direction = outputs[0].detach().roll(1, -1)
                [gradient] = torch.autograd.grad(outputs[0], first, direction)
        finally:
            self._module.train(was_training)
        return [*(output.detach() for output in outputs), gradient]


def _rms_norm(module: Any, offset: float, casting: str, states: Tensor) -> Tensor:
    from liger_kernel.ops.rms_norm import LigerRMSNormFunction

    epsilon = module.eps if hasattr(module, "eps") else module.variance_epsilon
    in_place = False  # A residual connection may share the gradient that would be overwritten.
    return LigerRMSNormFunction.apply(states, module.weight, epsilon, offset, casting, in_place)


def _gated_mlp(module: Any, states: Tensor) -> Tensor:
    from liger_kernel.ops.geglu import LigerGELUMulFunction
    from liger_kernel.ops.swiglu import LigerSiLUMulFunction

    # By name, since two kinds of GELU differ by less than bf16 rounds.
    gates = {"SiLU": LigerSiLUMulFunction, "SiLUActivation": LigerSiLUMulFunction, "GELUTanh": LigerGELUMulFunction}
    gate = gates[type(module.act_fn).__name__]
    return module.down_proj(gate.apply(module.gate_proj(states), module.up_proj(states)))


def _rotate(query: Tensor, key: Tensor, cos: Tensor, sin: Tensor) -> tuple[Tensor, Tensor]:
    from liger_kernel.ops.rope import LigerRopeFunction

    return LigerRopeFunction.apply(query, key, cos, sin)


def _fuse_rotation(name: str, attention: nn.Module) -> None:
    """The rotation is a function of the model's file. Replacing it there would change every model in the process."""
    forward: Any = type(attention).forward
    rotation = FirstThatAgrees(f"the rotation of {name}", attention, forward.__globals__[_ROTATION], [_rotate])
    names = forward.__globals__ | {_ROTATION: rotation}
    rebound = FunctionType(forward.__code__, names, forward.__name__, forward.__defaults__, forward.__closure__)
    rebound.__kwdefaults__ = forward.__kwdefaults__
    attention.forward = MethodType(rebound, attention)
