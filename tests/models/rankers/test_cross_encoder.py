import pytest
import torch
from torch import nn
from transformers import AutoModelForSequenceClassification

from idiomgrid.models.encoders.cross import CrossEncoder, MarginObjective, RankedExample, SoftmaxObjective
from idiomgrid.models.encoders.cross_settings import CrossEncoderSettings
from idiomgrid.spec.base import Checkpoint
from idiomgrid.spec.training import Lora
from tests import tiny


def example(order, options="abcde"):
    return RankedExample([[("A hot potato.", options["abcde".index(name)]) for name in order]], 1)


def encoder(backbone, lora, max_tokens):
    return CrossEncoder(CrossEncoderSettings(backbone=backbone, lora=lora, max_tokens=max_tokens))


class Table(nn.Module):
    """Gives each candidate a score of its own."""

    def __init__(self, *scores):
        super().__init__()
        self.scores = nn.Parameter(torch.tensor(scores))

    def forward(self, pairs):
        return self.scores[["abcde".index(option) for _, option in pairs]]


@pytest.fixture(scope="module")
def nli(tmp_path_factory):
    return Checkpoint(id=tiny.nli(tmp_path_factory.mktemp("nli")))


def test_only_the_best_picture_and_the_hardest_negative_get_a_gradient():
    model = Table(0.1, 1.0, -2.0, 1.2, 0.9)
    loss = MarginObjective(0.5, hardest=True).loss(model, [example("beacd")])
    loss.backward()
    assert loss.item() == pytest.approx(0.5 - 1.0 + 1.2)
    assert model.scores.grad.tolist() == [0, -1, 0, 1, 0]
    assert model.training


def test_each_row_has_its_own_negative_and_a_met_margin_costs_nothing():
    model = Table(2.0, 1.0, 0.0, 0.0, 0.0)
    rows = [example("abcde"), example("bacde"), example("edcba")]
    assert MarginObjective(0.5, hardest=True).loss(model, rows).item() == pytest.approx(0 + 1.5 + 2.5)


def test_random_negatives_are_every_wrong_picture_and_validation_takes_their_mean():
    model, objective, rows = Table(0.0, 1.0, 2.0, 3.0, 4.0), MarginObjective(0.5, hardest=False), [example("bacde")]
    torch.manual_seed(0)
    assert {objective.loss(model, rows).item() for _ in range(40)} == {0, 1.5, 2.5, 3.5}
    assert objective.loss(model.eval(), rows).item() == 7.5 / 4
    assert MarginObjective(0.5, hardest=True).loss(model, rows).item() == 3.5


def test_the_head_starts_from_the_entailment_logit(nli):
    model, pair = encoder(nli, Lora(rank=2), 160).eval(), ("hot potato: A hot potato.", "d")
    inputs = model.tokenizer("hot potato: A hot potato.", "d", return_tensors="pt")
    reference = AutoModelForSequenceClassification.from_pretrained(nli.id)
    assert model([pair]).item() == pytest.approx(reference(**inputs).logits[0, 2].item(), abs=1e-5)


@pytest.mark.parametrize("rank", [2, 4])
def test_lora_trains_adapters_of_its_rank_and_the_head(nli, rank):
    trained = sum(one.numel() for one in encoder(nli, Lora(rank=rank), 160).parameters() if one.requires_grad)
    width = tiny.WIDTH
    adapters, head = 2 * rank * (4 * 2 * width + 2 * 3 * width), (width + 1) * (width + 3)
    assert trained == adapters + head


def test_pefts_other_options_are_honoured(nli):
    model = encoder(nli, Lora(rank=2, use_dora=True, target_modules=["query"]), 160)
    trained = [name for name, one in model.model.base_model.encoder.named_parameters() if one.requires_grad]
    assert all(".query." in name for name in trained)
    assert any("magnitude" in name for name in trained)


@pytest.mark.parametrize("sentence", ["Short.", "So long. " * 20])
def test_only_the_caption_is_cut(nli, sentence):
    model = encoder(nli, None, 80)
    text = model.tokenizer.decode(model.tokens(f"hot potato: {sentence}", "x" * 900)["input_ids"])
    assert f"hot potato: {sentence}" in text
    assert 20 < text.count("x") < 80


def test_hardest_negatives_make_equal_scores_look_better_than_a_ranker_that_is_right_half_the_time():
    """Why `training.keep: best` can keep the least trained epoch."""
    rows, objective = [example("abcde"), example("bacde")], MarginObjective(0.5, hardest=True)
    assert objective.loss(Table(0.0, 0.0, 0.0, 0.0, 0.0).eval(), rows).item() == 1
    assert objective.loss(Table(1.0, 0.0, 0.0, 0.0, 0.0).eval(), rows).item() == 1.5


@pytest.mark.parametrize(("negative", "lora"), [("hardest", Lora(rank=4)), ("random", None)])
def test_it_learns_to_put_its_worst_caption_first(nli, negative, lora):
    torch.manual_seed(0)
    model, objective = encoder(nli, lora, 160), MarginObjective(0.5, negative == "hardest")
    captions = [letter * 8 for letter in "abcde"]
    before = torch.tensor(model.eval().scores(example("abcde", captions).items[0])).argsort().tolist()
    rows = [example(["abcde"[index] for index in before], captions)]
    optimiser = torch.optim.AdamW([one for one in model.parameters() if one.requires_grad], lr=3e-3)
    for _ in range(25):
        optimiser.zero_grad()
        objective.loss(model.train(), rows).backward()
        optimiser.step()
    assert torch.tensor(model.eval().scores(rows[0].items[0])).argmax().item() == 0


def test_the_softmax_loss_is_torch_s_cross_entropy_for_any_number_of_options():
    model = Table(0.1, 1.0, -2.0, 1.2, 0.9)
    expected = sum(nn.functional.cross_entropy(model.scores[:n], torch.tensor(at)) for n, at in [(2, 1), (5, 3)])
    assert SoftmaxObjective().loss(model, [example("ba"), example("dabce")]).item() == pytest.approx(expected.item())
