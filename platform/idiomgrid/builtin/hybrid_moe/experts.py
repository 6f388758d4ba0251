"""The hybrid mixture of experts: M modules of K experts, whose outputs are pulled towards their mean."""

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, normalize

from idiomgrid.builtin.hybrid_moe.settings import HybridMoe

_CODE_WIDTH = 64
_BOTTLENECK = 16


class Linears(nn.Module):
    """Many linear layers as one batched product, from [layer, row, inputs] to [layer, row, outputs]."""

    def __init__(self, layers: int, inputs: int, outputs: int) -> None:
        super().__init__()
        bound = inputs**-0.5
        self.weight = nn.Parameter(torch.empty(layers, inputs, outputs).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(layers, 1, outputs).uniform_(-bound, bound))

    def forward(self, rows: Tensor) -> Tensor:
        return torch.baddbmm(self.bias, rows, self.weight)


class Hypernetwork(nn.Module):
    """Generates a bottleneck adapter for each row and module, from the module and the experts that it passed over."""

    def __init__(self, width: int, settings: HybridMoe) -> None:
        super().__init__()
        self.expert_codes = nn.Parameter(torch.randn(settings.modules, settings.experts, _CODE_WIDTH))
        self.module_codes = nn.Parameter(torch.randn(settings.modules, _CODE_WIDTH))
        self.network = nn.Sequential(nn.Linear(2 * _CODE_WIDTH, _CODE_WIDTH), nn.GELU())
        self.down = nn.Linear(_CODE_WIDTH, _BOTTLENECK * width, bias=False)
        self.up = nn.Linear(_CODE_WIDTH, _BOTTLENECK * width, bias=False)
        nn.init.normal_(self.up.weight, std=1e-4)

    def forward(self, rows: Tensor, unselected: Tensor) -> Tensor:
        experts = torch.einsum("rmk,mkc->rmc", normalize(unselected, p=1, dim=-1), self.expert_codes)
        code = self.network(torch.cat([experts, self.module_codes.expand_as(experts)], -1))
        down, up = (generate(code).unflatten(-1, (_BOTTLENECK, -1)) for generate in (self.down, self.up))
        hidden = gelu(torch.einsum("rd,rmbd->rmb", rows, down) / rows.shape[-1] ** 0.5)
        return torch.einsum("rmb,rmbd->rmd", hidden, up)


class Experts(nn.Module):
    def __init__(self, width: int, settings: HybridMoe) -> None:
        super().__init__()
        self.settings = settings
        count = settings.modules * settings.experts
        self.gate = nn.Linear(width, count)
        self.expand = Linears(count, width, settings.expert_width)
        self.contract = Linears(count, settings.expert_width, width)
        self.hypernetwork = Hypernetwork(width, settings) if settings.hypernetwork else None

    def forward(self, rows: Tensor) -> Tensor:
        """From [row, width] to [row, width]. Every expert runs on every row, as the mean needs them all."""
        settings = self.settings
        gates = self.gates(rows)
        outputs = self.contract(gelu(self.expand(rows.expand(settings.modules * settings.experts, -1, -1))))
        # Gates sum to one, so pulling the outputs towards their mean is pulling the gates towards 1/K.
        shares = (1 - settings.mean_pull) * gates + settings.mean_pull / settings.experts
        modules = torch.einsum("rmk,mkrd->rmd", shares, outputs.unflatten(0, gates.shape[1:]))
        if self.hypernetwork is not None:
            sparse = settings.top_k not in (None, settings.experts)
            modules = modules + self.hypernetwork(rows, (gates == 0).to(gates.dtype) if sparse else 1 - gates)
        return modules.mean(1)

    def gates(self, rows: Tensor) -> Tensor:
        """[row, module, expert]"""
        scores = self.gate(rows).unflatten(-1, (self.settings.modules, self.settings.experts))
        if self.settings.top_k:
            best, chosen = scores.topk(self.settings.top_k)
            scores = torch.full_like(scores, -torch.inf).scatter(-1, chosen, best)
        return scores.softmax(-1)
