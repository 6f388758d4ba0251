"""The paper's models at their real sizes, on the meta device."""

import pytest
import torch
from transformers import AutoModelForImageTextToText

from benchmarks.speed.architectures import CONFIGS
from idiomgrid.builtin.hybrid_moe.settings import HybridMoe
from idiomgrid.models.hf.backbones.families import family_of
from idiomgrid.models.hf.building import adapt
from tests.models.support import architecture


@pytest.mark.slow
@pytest.mark.parametrize("name", CONFIGS)
def test_lora_touches_every_linear_layer_of_the_decoder_and_nothing_else(checkpoint, name):
    config = CONFIGS[name]()
    settings = architecture(checkpoint, "base_lm").model_copy(update={"hybrid_moe": HybridMoe()})
    with torch.device("meta"):
        model = AutoModelForImageTextToText.from_config(config).requires_grad_(False)
        soft_tokens = adapt(model, settings, embedding_scale=1.0)
        tokens = soft_tokens([{"text_states": torch.empty(5, 32)}])
    text, family = config.text_config, family_of(config)
    assert tokens.shape == (1, 4, text.hidden_size)
    trainable = [path for path, parameter in model.named_parameters() if parameter.requires_grad]
    assert len(trainable) == 2 * text.num_hidden_layers * (6 if text.model_type == "opt" else 7)
    assert all(".layers." in path and ".lora_" in path and not path.startswith(family.tower) for path in trainable)
    rest = [path for path, _ in model.named_parameters() if not path.startswith((*family.tower, family.decoder(model)))]
    assert all("lm_head" in path for path in rest)
