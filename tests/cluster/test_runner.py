"""The runner on an embedded Ray."""

import asyncio
import json
import os
import threading
import time
from dataclasses import replace
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pyarrow.parquet as pq
import pytest
import ray
import torch
from safetensors.torch import load_file

from idiomgrid.cli.session import run_grid
from idiomgrid.cluster.assignments import Assignment
from idiomgrid.cluster.connection import connect
from idiomgrid.cluster.local import smallest_gpu
from idiomgrid.cluster.runner import Runner
from idiomgrid.cluster.workers import environment
from idiomgrid.pipeline.grid import Grid, find_document
from idiomgrid.pipeline.hardware import local_gpu
from idiomgrid.report.leaderboard import cell_scores
from idiomgrid.spec.base import Checkpoint
from idiomgrid.spec.training import Resources
from idiomgrid.store.artifacts import Store
from tests import grids
from tests.cluster.steps import Errand, step

pytestmark = pytest.mark.slow
ON_CPU = Resources(gpus_per_worker=0)


COMMIT = "a" * 40
HUB_FILES = {
    "model.safetensors.index.json": json.dumps(
        {"weight_map": {"a": "one.safetensors", "b": "two.safetensors"}}
    ).encode(),
    **dict.fromkeys(["one.safetensors", "two.safetensors", "pytorch_model.bin"], b"weights"),
}


class SlowHub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        name = self.path.rpartition("/")[2]
        self.send_response(200 if name in HUB_FILES else 404)
        headers = {
            "X-Repo-Commit": COMMIT,
            "ETag": sha256(name.encode()).hexdigest(),
            "Content-Length": len(HUB_FILES.get(name, b"")),
        }
        for header in (headers | ({} if name in HUB_FILES else {"X-Error-Code": "EntryNotFound"})).items():
            self.send_header(*header)
        self.end_headers()
        return HUB_FILES.get(name, b"")

    def do_GET(self):
        time.sleep(2)
        self.wfile.write(self.do_HEAD())


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    with ThreadingHTTPServer(("127.0.0.1", 0), SlowHub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        cache = str(tmp_path_factory.mktemp("hub"))
        yield {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HUB_CACHE": cache, "HF_HUB_OFFLINE": "0"}
        server.shutdown()


@pytest.fixture(scope="module")
def mishaps(tmp_path_factory, hub):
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
    model = Errand(name="loading", model=Checkpoint(id="ours/sharded", revision=COMMIT))
    on_gpu.append(replace(step("loading", "list_weights"), settings=model, uses_torch=False))
    assignments = [Assignment(each, ON_CPU, each.name) for each in on_cpu]
    assignments += [Assignment(each, Resources(), each.name) for each in on_gpu]
    assignments.append(Assignment(step("huge"), Resources(cpus_per_worker=4096, wait_minutes=0.01), "huge"))
    store = Store(folder / "store")
    with environment(RAY_OVERRIDE_RESOURCES='{"GPU": 1}', CUDA_VISIBLE_DEVICES="99", **hub), connect():
        failures = Runner(store).run(assignments)
        assert smallest_gpu() == local_gpu()
    steps = [each.step for each in assignments]
    made = {each.name: manifest.meta for each in steps if (manifest := store.manifest(each.key))}
    return made, {each.name: failures[each.key] for each in steps if each.key in failures}


def test_steps_share_a_process_until_it_is_lost_and_the_lost_step_starts_again(mishaps):
    made, _ = mishaps
    assert made["first"]["pid"] == made["second"]["pid"] != made["killed"]["pid"] != os.getpid()


def test_a_failure_stops_only_what_cannot_do_without_it(mishaps):
    made, failed = mishaps
    assert made.keys() == {"first", "second", "killed", "scores", "tokens", "loading"}
    assert failed.keys() == {"refused", "crashed", "gpu", "huge"}
    assert str(failed["refused"]) == "foreseen"


def test_a_reserved_gpu_that_torch_cannot_see_is_an_error_and_tokenising_holds_none(mishaps):
    made, failed = mishaps
    assert "a GPU was reserved" in str(failed["gpu"])
    assert made["tokens"]["gpus"] == ""


def test_weights_are_on_the_node_before_their_step_takes_its_gpu(mishaps):
    assert mishaps[0]["loading"]["weights"] == ["model.safetensors.index.json", "one.safetensors", "two.safetensors"]


def test_a_step_gives_up_on_nodes_that_do_not_come_and_says_what_it_lacked(mishaps):
    assert "lacked 1 worker(s) of 4096 CPUs and 1 GPUs for resources.wait_minutes (0.01)" in str(mishaps[1]["huge"])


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
