"""The runner on an embedded Ray."""

import asyncio
import os

import pyarrow.parquet as pq
import pytest
import ray
import torch
from safetensors.torch import load_file

from idiomgrid.cli.session import run_grid
from idiomgrid.cluster.assignments import Assignment
from idiomgrid.cluster.connection import connect
from idiomgrid.cluster.runner import Runner
from idiomgrid.cluster.workers import environment
from idiomgrid.pipeline.grid import Grid, find_document
from idiomgrid.report.leaderboard import cell_scores
from idiomgrid.spec.training import Resources
from idiomgrid.store.artifacts import Store
from tests import grids
from tests.cluster.steps import step

pytestmark = pytest.mark.slow
ON_CPU = Resources(gpus_per_worker=0)


@pytest.fixture(scope="module")
def mishaps(tmp_path_factory):
    """One run in which most things go wrong, on a machine that claims a GPU which torch cannot see."""
    folder = tmp_path_factory.mktemp("runner")
    first = step("first", kind="encode")
    refused = step("refused", "refuse", first=first)
    second = step("second", first=first)
    killed = step("killed", "die_once", marker=str(folder / "died"), second=second)
    crashed = step("crashed", "crash", runs_on="driver", killed=killed)
    orphan = step("orphan", refused=refused)
    scores = step("scores", kind="score", runs_on="driver", predictions=second, optional=["extra"], extra=orphan)
    unscored = step("unscored", kind="score", runs_on="driver", predictions=orphan)
    on_cpu = [first, refused, second, killed, crashed, orphan, scores, unscored]
    on_gpu = [step("gpu", crashed=killed), step("tokens", kind="encode", runs_on="cpu")]
    assignments = [Assignment(each, ON_CPU, each.name) for each in on_cpu]
    assignments += [Assignment(each, Resources(), each.name) for each in on_gpu]
    store = Store(folder / "store")
    with environment(RAY_OVERRIDE_RESOURCES='{"GPU": 1}', CUDA_VISIBLE_DEVICES="99"), connect():
        failures = Runner(store).run(assignments)
    steps = [each.step for each in assignments]
    made = {each.name: manifest.meta for each in steps if (manifest := store.manifest(each.key))}
    return made, {each.name: failures[each.key] for each in steps if each.key in failures}


def test_steps_share_a_process_until_it_is_lost_and_the_lost_step_starts_again(mishaps):
    made, _ = mishaps
    assert made["first"]["pid"] == made["second"]["pid"] != made["killed"]["pid"] != os.getpid()


def test_a_failure_stops_only_what_cannot_do_without_it(mishaps):
    made, failed = mishaps
    assert made.keys() == {"first", "second", "killed", "scores", "tokens"}
    assert failed.keys() == {"refused", "crashed", "gpu"}
    assert str(failed["refused"]) == "foreseen"


def test_a_reserved_gpu_that_torch_cannot_see_is_an_error_and_tokenising_holds_none(mishaps):
    made, failed = mishaps
    assert "a GPU was reserved" in str(failed["gpu"])
    assert made["tokens"]["gpus"] == ""


def test_a_cell_does_not_depend_on_what_its_worker_ran_before_and_grids_run_twice_as_in_a_notebook(tmp_path):
    file = grids.benchmark(tmp_path, variants=["finetune", "hybrid_moe"], lora={"rank": 3, "dropout": 0.1})
    cells, variables = Grid(find_document(str(file)), {}).cells(), dict(os.environ)

    async def in_a_running_event_loop():
        return run_grid(cells, str(tmp_path / "after")), run_grid(cells[1:], str(tmp_path / "alone"))

    def result(outcome):
        assert not outcome.failed
        record, store = outcome.cells[-1].record, outcome.store
        answers = pq.read_table(store.open(record.artifacts("predict")[0]) / "predictions.parquet").to_pylist()
        return load_file(store.open(record.artifacts("train")[0]) / "weights.safetensors"), answers

    after, alone = map(result, asyncio.run(in_a_running_event_loop()))
    torch.testing.assert_close(after[0], alone[0], atol=0, rtol=0)
    assert after[1] == alone[1]
    assert not [name for name in os.environ.keys() - variables.keys() if name.startswith(("RAY_AUTH", "IDIOMGRID"))]


def test_results_are_the_same_in_the_process_and_on_ray(tmp_path):
    cells = Grid(find_document(str(grids.benchmark(tmp_path, variants=["zero_shot"], shots=1))), {}).cells()
    here = run_grid(cells, str(tmp_path / "here"))
    with connect():
        there = run_grid(cells, str(tmp_path / "there"))
        assert any(actor["ActorClassName"] == "StepWorker" for actor in ray._private.state.actors().values())

    def result(session):
        [cell] = session.cells
        answers = grids.predictions(session.store.files.location, cell)
        return cell.record.steps, answers, cell_scores(session.store, cell.record)

    assert result(here) == result(there)
    assert all(map(len, result(here)))
