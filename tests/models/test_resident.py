import pytest
import torch
from torch import nn

from idiomgrid.models.hf.resident import keeping_a_model, resident


@pytest.fixture
def loads():
    return []


@pytest.fixture
def load(loads):
    @resident
    def load(name):
        loads.append(name)
        model = nn.Sequential(nn.Linear(3, 3), nn.Linear(3, 3))
        for parameter in model.parameters():
            nn.init.constant_(parameter, 0.5)
        model[1].weight = model[0].weight
        return model.requires_grad_(False)

    return load


def in_a_step(load, name):
    with keeping_a_model():
        return load(name)


def test_a_model_is_loaded_once_and_what_a_step_does_to_its_modules_stays_there(load, loads):
    first = in_a_step(load, "a")
    first.append(nn.Tanh()).requires_grad_(True).to(torch.bfloat16)
    second = in_a_step(load, "a")
    assert loads == ["a"]
    assert len(second) == 2
    assert second[0].weight is second[1].weight
    assert {(parameter.dtype, parameter.requires_grad) for parameter in second.parameters()} == {(torch.float32, False)}
    in_a_step(load, "b")
    assert loads == ["a", "b"]


def test_weights_that_a_step_wrote_into_are_loaded_again(load, loads):
    in_a_step(load, "a")[0].weight.data[2, 2] += 1e-6
    assert in_a_step(load, "a")[0].weight.unique().tolist() == [0.5]
    assert loads == ["a", "a"]


def test_two_models_of_one_step_share_nothing(load):
    with keeping_a_model():
        teacher, student = load("a"), load("a")
    student[0].weight.data += 1
    assert teacher[0].weight.unique().tolist() == [0.5]


def test_random_numbers_do_not_depend_on_whether_the_model_was_there(load):
    drawn = []
    for _ in range(2):
        torch.manual_seed(0)
        in_a_step(load, "a")
        drawn.append(torch.rand(()))
    assert drawn[0] == drawn[1]
