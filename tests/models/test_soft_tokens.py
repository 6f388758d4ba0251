import math

import pytest
import torch
from torch.testing import assert_close

from idiomgrid.api.method import METHODS
from idiomgrid.builtin.hybrid_moe.experts import Experts
from idiomgrid.builtin.hybrid_moe.settings import HybridMoe
from idiomgrid.builtin.hybrid_moe.soft_tokens import SoftTokens

WIDTH = 6


def parts(variant):
    return {"experts": METHODS[variant].experts, "ips": METHODS[variant].ips}


def soft_tokens(variant="hybrid_moe", picture_width=WIDTH, **settings):
    torch.manual_seed(0)
    module = SoftTokens(
        HybridMoe(expert_width=5, **settings),
        **parts(variant),
        width=WIDTH,
        picture_width=picture_width,
        decoder_width=7,
        scale=0.3,
    )
    for parameter in module.parameters():
        torch.nn.init.normal_(parameter, std=0.5)
    return module.double()


def signals(text_tokens, picture_tokens, picture_width=WIDTH):
    picture = {"picture_states": torch.randn(picture_tokens, picture_width).double()} if picture_tokens else {}
    return {"text_states": torch.randn(text_tokens, WIDTH).double(), **picture}


def by_formula(module, example, settings, with_ips):
    """docs/method.md, one vector and one expert at a time."""

    def attention(query, states):
        weights = [torch.exp(query @ state / math.sqrt(WIDTH)) for state in states]
        return sum(weight * state for weight, state in zip(weights, states, strict=True)) / sum(weights)

    def mixture(vector):
        mixer, results = module.mixer, []
        for m in range(settings.modules):
            numbers = range(m * settings.experts, (m + 1) * settings.experts)
            gates = [torch.exp(mixer.gate.weight[n] @ vector + mixer.gate.bias[n]) for n in numbers]
            least = sorted(gates)[-(settings.top_k or settings.experts)]
            gates = [gate * (gate >= least) for gate in gates]
            hidden = [vector @ mixer.expand.weight[n] + mixer.expand.bias[n, 0] for n in numbers]
            hidden = [h * (1 + torch.erf(h / math.sqrt(2))) / 2 for h in hidden]
            experts = [
                h @ mixer.contract.weight[n] + mixer.contract.bias[n, 0] for h, n in zip(hidden, numbers, strict=True)
            ]
            pulled = [(1 - settings.mean_pull) * e + settings.mean_pull * sum(experts) / len(experts) for e in experts]
            results.append(sum(gate / sum(gates) * e for gate, e in zip(gates, pulled, strict=True)))
        return sum(results) / len(results)

    states = [example["text_states"], example.get("picture_states", torch.zeros(1, WIDTH).double())]
    pooled = [attention(module.pooling.query[m], states[m]) for m in (0, 1)]
    enriched = []
    for m, norm in enumerate([module.text_norm, module.picture_norm]):
        vector = pooled[m]
        if with_ips:
            gate = torch.sigmoid(module.ips.gate.weight[m * WIDTH : (m + 1) * WIDTH] @ torch.cat(pooled))
            vector = vector + gate * attention(pooled[1 - m], states[m])
        enriched.append((vector - vector.mean()) / (vector.var(correction=0) + 1e-5).sqrt() * norm.weight + norm.bias)
    vectors = [*map(mixture, enriched), *enriched]
    tokens = [vector @ module.project.weight[i] + module.project.bias[i, 0] for i, vector in enumerate(vectors)]
    return torch.stack([0.3 * token / (token.square().mean() + 1e-6).sqrt() for token in tokens])


@pytest.mark.parametrize("variant", ["hybrid_moe", "hybrid_moe_no_ips"])
@pytest.mark.parametrize("settings", [{}, {"top_k": 2}, {"mean_pull": 0.2, "modules": 2, "experts": 3}])
def test_a_padded_batch_follows_the_formulas(variant, settings):
    module, batch = soft_tokens(variant, **settings), [signals(3, 5), signals(9, 5), signals(2, 0)]
    expected = [by_formula(module, example, HybridMoe(**settings), variant == "hybrid_moe") for example in batch]
    assert_close(module(batch), torch.stack(expected))


@pytest.mark.parametrize(("top_k", "expected"), [(None, 4.5), (1, 5.0)])
def test_experts_by_hand(top_k, expected):
    """Experts that answer 2 and 6 are pulled to 3 and 5; their gates are 1/4 and 3/4."""
    experts = Experts(1, HybridMoe(modules=1, experts=2, expert_width=1, top_k=top_k)).requires_grad_(False)
    for parameter in experts.parameters():
        parameter.zero_()
    experts.contract.bias[:, 0, 0] = torch.tensor([2.0, 6.0])
    experts.gate.bias[1] = math.log(3)
    assert experts(torch.ones(1, 1)).item() == pytest.approx(expected)


def test_routing_gives_the_chosen_experts_of_each_modality():
    module, batch = soft_tokens("hybrid_moe_no_ips", top_k=2), [signals(3, 5), signals(4, 5)]
    batch[1]["picture_states"] = batch[0]["picture_states"]
    gates = module.routing(batch)
    assert gates.shape == (2, 2, 3, 4)
    assert ((gates > 0).sum(-1) == 2).all()
    assert_close(gates.sum(-1), torch.ones(2, 2, 3).double())
    assert_close(gates[0, 1], gates[1, 1])
    assert not torch.allclose(gates[0, 0], gates[1, 0])
    assert soft_tokens("mlp_control").routing(batch) is None


@pytest.mark.parametrize("top_k", [None, 2, 4])
def test_the_hypernetwork_starts_near_zero_and_learns(top_k):
    def seeded(hypernetwork):
        torch.manual_seed(0)
        return Experts(64, HybridMoe(expert_width=32, top_k=top_k, hypernetwork=hypernetwork))

    plain, adapted, rows = seeded(False), seeded(True), torch.randn(5, 64)
    assert 0 < (adapted(rows) - plain(rows)).norm() < 0.01 * plain(rows).norm()
    adapted(rows).square().sum().backward()
    assert all(parameter.grad.any() for parameter in adapted.parameters())


@pytest.mark.parametrize("hypernetwork", [False, True])
def test_the_control_has_as_many_parameters(hypernetwork):
    def count(variant):
        with torch.device("meta"):
            module = SoftTokens(
                HybridMoe(hypernetwork=hypernetwork),
                **parts(variant),
                width=768,
                picture_width=768,
                decoder_width=576,
                scale=1,
            )
        return sum(parameter.numel() for parameter in module.parameters())

    assert count("mlp_control") == pytest.approx(count("hybrid_moe"), abs=768)


@pytest.mark.parametrize("variant", ["hybrid_moe", "hybrid_moe_no_ips", "mlp_control"])
def test_every_module_runs_without_any_picture(variant):
    """ZeRO-3 hangs when workers run different modules."""
    module = soft_tokens(variant, picture_width=4, hypernetwork=True, top_k=1)
    module([signals(3, 0)]).sum().backward()
    assert all(parameter.grad is not None and parameter.grad.isfinite().all() for parameter in module.parameters())
    assert module([signals(3, 5, picture_width=4)]).shape == (1, 4, 7)
