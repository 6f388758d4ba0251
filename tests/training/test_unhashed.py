"""A setting that is left out of a step's key changes nothing but rounding, on a real model and the real steps."""

import pytest
import torch
from safetensors.torch import load_file

from idiomgrid.pipeline.grid import Grid, find_document
from idiomgrid.pipeline.plan import Planner
from idiomgrid.pipeline.preflight import writable_store
from idiomgrid.spec.base import UNHASHED
from idiomgrid.spec.training import Resources, Training
from idiomgrid.store.curves import read_curve
from idiomgrid.store.steps import run_step
from tests import grids

TRAINING = {"micro_batch_size": 3, "activation_checkpointing": True, "zero_stage": 3, "checkpoint_seconds": 0}
RESOURCES = {"workers": 2, "gpus_per_worker": 0.5, "cpus_per_worker": 3, "spread": True, "retries": 0}
RESOURCES |= {"wait_for_nodes": True, "gpu_memory_gib": 80, "wait_minutes": 1}


@pytest.fixture(scope="module")
def plan(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unhashed")
    file, store = grids.benchmark(folder, training={"epochs": 1, "batch_size": 12}), writable_store(str(folder / "out"))

    def plan(changes):
        [planned] = Planner(store, ask_hub=True).plan(Grid(find_document(str(file)), changes).cells())
        planned.source.import_into(store)
        return store, planned

    return plan


def trained(store, planned):
    [step] = [step for step in planned.steps if step.kind == "train"]
    store.discard(step.key)
    for needed in step.chain():
        if not store.has(needed.key):
            run_step(needed, store)
    losses = [point["loss"] for point in read_curve(store, step.key)]
    return step.key, load_file(store.open(step.key) / "weights.safetensors"), losses


@pytest.fixture(scope="module")
def plain(plan):
    return trained(*plan({}))


def test_every_unhashed_setting_is_tried_here():
    assert {name for name, field in Training.model_fields.items() if UNHASHED in field.metadata} == TRAINING.keys()
    assert Resources.model_fields.keys() == RESOURCES.keys()


@pytest.mark.slow
@pytest.mark.parametrize("name", TRAINING)
def test_a_training_setting_changes_neither_losses_nor_weights(plan, plain, name):
    store, planned = plan({f"training.{name}": TRAINING[name]})
    key, weights, losses = trained(store, planned)
    assert key == plain[0]
    assert losses == pytest.approx(plain[2], rel=1e-5)
    # A tenth of one of Adam's steps, which magnify rounding where a gradient is near zero.
    torch.testing.assert_close(weights, plain[1], atol=2e-5, rtol=0)
    assert store.manifest(key).meta["drawn_with"] is None


def test_resources_reach_no_step(plan):
    """Only the number of workers and of threads can matter then, and test_fit.py has two workers equal one."""
    steps = [plan(changes)[1].steps for changes in ({}, {"resources": RESOURCES, "precision": "fp32"})]
    assert [(step.key, step.settings) for step in steps[0]] == [(step.key, step.settings) for step in steps[1]]


def test_with_dropout_the_split_of_a_batch_is_recorded(plan):
    store, planned = plan({"lora.dropout": 0.1, "training.micro_batch_size": 6})
    drawn_with = store.manifest(trained(store, planned)[0]).meta["drawn_with"]
    assert drawn_with == {"training.micro_batch_size": 6, "resources.workers": 1}
