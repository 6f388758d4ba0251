"""A small model on the real loop. Its sizes are odd, so that two workers cannot shard it evenly."""

import os

import torch
from torch import nn

from idiomgrid.spec.base import Settings
from idiomgrid.spec.training import Precision, Training
from idiomgrid.store.artifacts import Store
from idiomgrid.store.steps import Step, run_step
from idiomgrid.training.fit import fit


class Toy(Settings):
    training: Training
    precision: Precision = "fp32"
    dropout: float = 0.0
    poisoned: bool = False


def model(dropout=0.0):
    torch.manual_seed(0)
    layers = nn.Sequential(nn.Linear(3, 5), nn.Tanh(), nn.Linear(5, 7), nn.Dropout(dropout), nn.Linear(7, 1))
    layers[0].requires_grad_(False)
    layers.register_buffer("frequencies", torch.tensor([1 / 3]))
    return layers


def examples(count, seed):
    """Each has another number of rows, as answers have of tokens."""
    generator = torch.Generator().manual_seed(seed)
    return [torch.randn(1 + index % 5, 4, generator=generator) for index in range(count)]


TRAIN, VALIDATION = examples(33, 1), examples(5, 2)


class SquaredError:
    terms = length = staticmethod(len)

    def loss(self, model, examples):
        rows = torch.cat(list(examples))
        predicted = model(rows[:, :3].to(next(model.parameters()).dtype))
        return (predicted[:, 0].float() - rows[:, 3]).square().sum()


def work(job):
    settings, net = job.settings, model(job.settings.dropout)
    train = [*TRAIN, torch.full((1, 4), torch.nan)] if settings.poisoned else TRAIN
    fit(job, net, SquaredError(), train, VALIDATION, settings.training, settings.precision, seed=7)
    job.output.meta["frequency"] = net.frequencies.item()


def step(precision="fp32", dropout=0.0, poisoned=False, **training):
    training = Training(**{"learning_rate": 0.05, "batch_size": 16, "weight_decay": 0.1} | training)
    settings = Toy(training=training, precision=precision, dropout=dropout, poisoned=poisoned)
    return Step("train", "toy", f"{__name__}:work", settings, runs_on="trainers")


def on_one_of_two(rank, meeting, runs):
    """Carries out each (step, store) as one rank of two."""
    os.environ.update(RANK=str(rank), LOCAL_RANK="0", WORLD_SIZE="2", GLOO_SOCKET_IFNAME="lo")
    torch.distributed.init_process_group("gloo", meeting.as_uri(), rank=rank, world_size=2)
    for planned, folder in runs:
        run_step(planned, Store(folder), publish=rank == 0)
