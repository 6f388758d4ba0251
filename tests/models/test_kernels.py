"""The choice of kernels must change no result. It holds for a whole process, so each test undoes it."""

from types import SimpleNamespace

import pytest
import torch
from transformers import AttentionInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward

from idiomgrid.compute.kernels import _attention, use_fastest_kernels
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


@pytest.mark.parametrize("tokens", [5, 400])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_attention_under_a_trees_mask_is_that_of_transformers(tokens, dtype):
    torch.manual_seed(0)
    query, (key, value) = torch.randn(2, 6, tokens, 8).to(dtype), torch.randn(2, 2, 2, tokens + 3, 8).to(dtype)
    mask = (torch.rand(2, 1, tokens, tokens + 3) < 0.3).to(dtype) * torch.finfo(dtype).min
    given = SimpleNamespace(num_key_value_groups=3), query, key, value, mask
    ours, theirs = (attend(*given, scaling=0.2)[0] for attend in (_attention, sdpa_attention_forward))
    torch.testing.assert_close(ours, theirs, rtol=0, atol=1e-5 if dtype == torch.float32 else 0.02)
