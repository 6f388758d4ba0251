"""Counts what a GPU would feel in a step: passes, operations, and waits for the host. This needs no GPU."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from benchmarks.speed.architectures import CONFIGS, tiny
from benchmarks.speed.gpu.checkpoints import random_model
from benchmarks.speed.gpu.examples import cached, network_of, pictured_examples
from benchmarks.speed.gpu.workspace import QWEN, Workspace
from idiomgrid.models.hf.generative_model import GenerativeModel
from idiomgrid.models.hf.lora_layers import add_in_place

# Their results' values or sizes go to Python, which first waits for all that it has launched.
_WAITING = {"_local_scalar_dense", "nonzero", "masked_select", "equal", "_unique2"}


@dataclass
class Counts:
    passes: int = 0
    """Through the decoder."""
    operations: int = 0
    """Of torch, less those that only make a view."""
    waits: int = 0


class _Counting(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.counts, self.is_on = Counts(), False

    def __torch_dispatch__(self, operation: Any, _: Any, arguments: Any = (), options: Any = None) -> Any:
        if self.is_on and not operation.is_view:
            name = operation.overloadpacket.__name__
            indices = arguments[1] if name in ("index", "index_put", "index_put_") else ()
            by_mask = any(isinstance(index, Tensor) and index.dtype == torch.bool for index in indices)
            self.counts.operations += 1
            self.counts.waits += name in _WAITING or by_mask
        return operation(*arguments, **options or {})


@contextmanager
def counting(network: GenerativeModel) -> Iterator[Counts]:
    """From the first call of the language model on. Before that, the host collates tensors of its own."""
    mode = _Counting()

    def begin_pass(*_: Any) -> None:
        mode.is_on = True
        mode.counts.passes += 1

    with network.language_model.register_forward_pre_hook(begin_pass), mode:
        yield mode.counts


def qwen(workspace: Workspace) -> dict[str, Any]:
    """Qwen2.5-VL with all its layers, but narrow. Liger's kernels are left out, as they need a GPU."""
    config = tiny(CONFIGS[QWEN]())
    layers = workspace.sized(CONFIGS[QWEN]().text_config.num_hidden_layers, 2)
    config.text_config.update({"num_hidden_layers": layers, "layer_types": ["full_attention"] * layers})
    backbone = random_model(config)
    batch = cached(backbone, pictured_examples(config, 2))
    network = network_of(backbone).to(backbone.device, torch.bfloat16)
    add_in_place(backbone)
    with counting(network) as training:
        network(batch).backward()
    with torch.no_grad():
        steps, logits = network.read_prompts(batch, 2)
        with counting(network) as decoding:
            steps.step(logits.argmax(-1))
    return {"training_counts": asdict(training), "decoding_counts": asdict(decoding)}
