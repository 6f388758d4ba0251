"""The choice of kernels must change no result. It holds for a whole process, so each test undoes it."""

import pytest
import torch
from transformers import AttentionInterface

from idiomgrid.models.kernels import use_fastest_kernels
from tests.models.support import architecture, build, examples


@pytest.fixture(autouse=True)
def undone(monkeypatch):
    monkeypatch.setattr(AttentionInterface, "_global_mapping", dict(AttentionInterface._global_mapping))
    before = torch.backends.mkldnn.matmul.fp32_precision
    yield
    torch.backends.mkldnn.matmul.fp32_precision = before


@pytest.mark.parametrize("rows", [1, 16, 500])
def test_products_keep_full_precision(rows):
    """Rounding to bf16 would be wrong by about 0.3."""
    use_fastest_kernels()
    torch.manual_seed(0)
    left, right = torch.randn(rows, 576), torch.randn(576, 1536)
    torch.testing.assert_close((left @ right).double(), left.double() @ right.double(), rtol=0, atol=1e-3)


def test_loss_and_gradients_are_the_same(checkpoint):
    def outcome():
        network = build(architecture(checkpoint, "smolvlm"))
        loss = network(examples(network))
        loss.backward()
        return [loss, *(parameter.grad for parameter in network.parameters() if parameter.requires_grad)]

    plain = outcome()
    use_fastest_kernels()
    torch.testing.assert_close(outcome(), plain, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    ("changes", "switched"),
    [({}, True), ({"amx_tile": True}, False), ({"avx10_1": True}, False), ({"cpu_name": "Apple M4"}, False)],
)
def test_bf16_is_never_allowed_where_it_could_be_used(monkeypatch, changes, switched):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"cpu_name": "AMD EPYC", "avx512_bf16": True} | changes)
    monkeypatch.setattr(torch.Tensor, "__matmul__", lambda left, right: (left.double().mm(right.double())).float())
    torch.backends.mkldnn.matmul.fp32_precision = "ieee"
    use_fastest_kernels()
    assert (torch.backends.mkldnn.matmul.fp32_precision == "bf16") == switched


def test_a_library_that_rounds_is_not_used(monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"cpu_name": "AMD EPYC", "avx512_bf16": True})
    monkeypatch.setattr(torch.Tensor, "__matmul__", lambda left, right: left.bfloat16().mm(right.bfloat16()).float())
    torch.backends.mkldnn.matmul.fp32_precision = "ieee"
    use_fastest_kernels()
    assert torch.backends.mkldnn.matmul.fp32_precision == "ieee"
