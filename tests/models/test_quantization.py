"""QLoRA, on the CPU."""

import bitsandbytes as bnb
import pytest
import torch
from torch.testing import assert_close

from idiomgrid.store.artifacts import Store
from idiomgrid.store.curves import read_curve
from tests import grids
from tests.models.support import architecture, build, examples, loss_and_gradients


def test_a_quantised_model_is_the_plain_one_with_rounded_weights(checkpoint):
    settings = architecture(checkpoint, "smolvlm")
    plain, quantised = build(settings), build(settings.model_copy(update={"quantization": "nf4"}))
    packed = {name: layer for name, layer in quantised.named_modules() if isinstance(layer, bnb.nn.Linear4bit)}
    assert len(packed) == 14
    assert all(".text_model.layers." in name for name in packed)
    for name, layer in packed.items():
        plain.get_submodule(name).weight.data = bnb.functional.dequantize_4bit(layer.weight, layer.weight.quant_state)
    trained = {name: weight for name, weight in quantised.named_parameters() if weight.requires_grad}
    plain.load_state_dict(trained, strict=False)
    batch = examples(plain)
    with torch.no_grad():
        assert_close(quantised.answer_logits(batch), plain.answer_logits(batch), atol=1e-4, rtol=1e-4)
    assert_close(loss_and_gradients(quantised, batch), loss_and_gradients(plain, batch), atol=1e-3, rtol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_hybrid_moe_trains_and_answers_on_quantised_weights(tmp_path, precision):
    store = tmp_path / "store"
    cell = grids.run_here(grids.benchmark(tmp_path), store, quantization="nf4", precision=precision)["hybrid_moe"]
    losses = [point["loss"] for point in read_curve(Store(store), cell.record.artifacts("train")[0])]
    assert losses[-1] < 0.8 * losses[0]
    assert len(grids.predictions(store, cell)) == 3
    assert cell.record.settings["quantization"] == "nf4"
