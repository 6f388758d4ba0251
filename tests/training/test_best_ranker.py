"""The training loop with a model that ranks, whose scores are scripted."""

import pytest
import torch
from torch import nn

from idiomgrid.models.encoders.cross import MarginObjective, RankedExample, SoftmaxObjective
from idiomgrid.spec.base import Settings
from idiomgrid.spec.training import Training
from idiomgrid.store.artifacts import Store
from idiomgrid.store.curves import read_curve
from idiomgrid.store.steps import Step, run_step
from idiomgrid.training.fit import fit
from tests.training.test_fit import interrupt

# Four rows of three options, the right one first.
BY_EPOCH = [
    [[0, 1, 1], [0, 1, -1], [1, 0, 0], [0, 1, 1]],  # Places 3, 2, 1 and 3.
    [[9, 0, 0], [9, 0, 0], [9, 0, 0], [0, 20, -1]],  # Three are right, and one is sure and wrong.
    [[0, 0, 0], [0, 0, 0], [0, 0, 0], [0, 0, 0]],  # Collapsed.
]
OBJECTIVES = {
    "hardest": MarginObjective(0.5, True),
    "random": MarginObjective(0.5, False),
    "softmax": SoftmaxObjective(),
}


class Scripted(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight, self.epochs = nn.Parameter(torch.zeros(1)), 0

    def forward(self, pairs):
        if pairs[0][0] != "train":
            return torch.tensor([float(BY_EPOCH[self.epochs - 1][row][option]) for row, option in pairs])
        self.epochs += torch.is_grad_enabled()  # An epoch is one step.
        return self.weight * torch.tensor([float(option == 0) for _, option in pairs])


class Ranking(Settings):
    objective: str
    keep: str = "best"


def work(job):
    train, *validation = (RankedExample([[(row, option) for option in range(3)]], 1) for row in ["train", 0, 1, 2, 3])
    training = Training(epochs=3, learning_rate=0.01, keep=job.settings.keep)
    fit(job, Scripted(), OBJECTIVES[job.settings.objective], [train], validation, training, "fp32", seed=0)


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_the_epoch_that_ranks_best_is_kept_though_the_collapsed_one_has_the_least_loss(tmp_path, objective):
    step = Step("train", "ranker", f"{__name__}:work", Ranking(objective=objective), runs_on="trainers")
    store = Store(tmp_path)
    run_step(step, store)
    curve = read_curve(store, step.key)
    assert min(curve, key=lambda point: point["validation_loss"])["epoch"] == 3
    by_hand = [(1 / 3 + 1 / 2 + 1 + 1 / 3) / 4, (3 + 1 / 2) / 4, 1 / 3]
    assert [point["validation_mrr"] for point in curve] == pytest.approx(by_hand)
    assert store.manifest(step.key).meta["kept_epoch"] == 2


def test_a_ranker_that_keeps_its_last_epoch_still_records_how_each_one_ranks(tmp_path):
    step = Step("train", "ranker", f"{__name__}:work", Ranking(objective="hardest", keep="last"), runs_on="trainers")
    store = Store(tmp_path)
    run_step(step, store)
    curve = read_curve(store, step.key)
    assert [point["validation_loss"] for point in curve] == pytest.approx([4.5 / 4, 20.5 / 4, 0.5])
    assert curve[1]["validation_mrr"] == pytest.approx((3 + 1 / 2) / 4)
    assert store.manifest(step.key).meta["kept_epoch"] == 3


class Fixed(nn.Module):
    """Gives an option its own number as its score, however it is trained."""

    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(1))

    def forward(self, pairs):
        return 0 * self.weight + torch.tensor([float(option) for _, option in pairs])


def staged_work(job):
    train = [RankedExample([[("train", option) for option in range(5)]], 1)] * 16
    objective = MarginObjective(0.5, hardest=True, random_share=0.75)
    fit(job, Fixed(), objective, train, train[:1], Training(epochs=4, batch_size=8), "fp32", seed=0)


def test_the_hardest_negative_takes_over_at_its_share_of_the_steps_also_after_a_resumption(tmp_path):
    step = Step("train", "ranker", f"{__name__}:staged_work", Ranking(objective="staged"), runs_on="trainers")
    interrupt(step, tmp_path, steps=7)
    store = Store(tmp_path)
    run_step(step, store)
    curve, against_hardest = read_curve(store, step.key), 0.5 + 4
    assert [point["loss"] == against_hardest for point in curve] == [False] * 6 + [True] * 2
    assert {point["validation_loss"] for point in curve[1::2]} == {against_hardest}


class SameSentenceInBothSenses(nn.Module):
    """It can learn that options 0 and 1 are ahead of the other three, but not which of the two is right."""

    def __init__(self):
        super().__init__()
        self.lead = nn.Parameter(torch.zeros(1))

    def forward(self, pairs):
        return self.lead * torch.tensor([float(option < 2) for _, option in pairs])


def two_senses_work(job):
    train = [RankedExample([[("train", option) for option in range(5)]], 1)] * 8
    objective = MarginObjective(0.5, hardest=True, random_share=0.75 if job.settings.objective == "staged" else 0)
    training = Training(epochs=56, batch_size=8, micro_batch_size=8, learning_rate=0.05)
    fit(job, SameSentenceInBothSenses(), objective, train, [], training, "fp32", seed=0, blind_loss=0.5)


@pytest.mark.parametrize(("objective", "stalled"), [("staged", False), ("hardest", True)])
def test_a_loss_that_rises_only_because_the_negatives_get_harder_has_not_stalled(tmp_path, objective, stalled):
    step = Step("train", "ranker", f"{__name__}:two_senses_work", Ranking(objective=objective), runs_on="trainers")
    store = Store(tmp_path)
    run_step(step, store)
    assert read_curve(store, step.key)[-1]["loss"] == pytest.approx(0.5)
    assert store.manifest(step.key).meta["stalled"] == stalled
