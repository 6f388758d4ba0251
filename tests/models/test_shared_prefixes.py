import pytest
import torch
from torch.testing import assert_close

from idiomgrid.api.model import Prompt
from idiomgrid.spec.training import Lora
from tests.models.support import architecture, build, loss_and_gradients

SHOTS = (("What is a night owl?", "One who stays up."), ("What is old hat?", "Something dull."))
ITEMS = [("Why?", "So."), ("Why?", "Some other."), ("Why not, then?", "No."), ("Why?", "So.")]


def read(network, batch):
    """The loss, the gradients, and how many tokens the decoder was given."""
    counts = []
    with network.backbone.model.layers[0].register_forward_pre_hook(lambda _, x: counts.append(x[0].shape[:2].numel())):
        return *loss_and_gradients(network, batch), counts[0]


@pytest.mark.parametrize("checkpointing", [False, True])
@pytest.mark.parametrize("family", ["chat_lm", "base_lm"])
def test_shared_shots_are_computed_once_with_the_same_loss_and_gradients(checkpoint, family, checkpointing):
    network = build(architecture(checkpoint, family, "finetune"), activation_checkpointing=checkpointing)
    batch = [network.prompter.example(Prompt((text,), shots=SHOTS), answer) for text, answer in ITEMS]
    loss, gradients, tokens = read(network, batch)
    losses, each, alone = zip(*(read(network, [example]) for example in batch), strict=True)
    assert tokens < sum(alone) / 2
    assert_close(loss, sum(losses))
    assert_close(gradients, {name: sum(one[name] for one in each) for name in each[0]}, atol=1e-4, rtol=1e-4)


def test_examples_do_not_share_their_dropout(checkpoint):
    network = build(architecture(checkpoint, "base_lm", "finetune").model_copy(update={"lora": Lora(dropout=0.5)}))
    example = network.prompter.example(Prompt(("Why?",), shots=SHOTS), "So.")
    assert not torch.equal(*network.train().answer_logits([example, example]).chunk(2))
