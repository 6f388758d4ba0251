"""How many executors the pool keeps, with stand-ins for Ray's actors and nodes."""

from concurrent.futures import Future

import pytest

from idiomgrid.cluster import pool
from idiomgrid.cluster.assignments import Assignment
from idiomgrid.cluster.resources import Placement
from idiomgrid.spec.training import Resources
from tests.cluster.steps import step

HOST = {"CPU": 1}
TRAIN = Assignment(step("train", kind="train", runs_on="trainers"), Resources(workers=2, spread=True), "train")
PREDICT = Assignment(step("predict", weights=TRAIN.step), Resources(), "predict")


class Pending:
    def __init__(self, placement, store=None, steps=()):
        self.placement, self.outcome, self.model, self.has_started = placement, Future(), None, False

    def close(self):
        return []


@pytest.fixture
def nodes(monkeypatch):
    nodes = []
    monkeypatch.setattr(pool, "live_nodes", lambda: list(nodes))
    monkeypatch.setattr(pool, "Executor", Pending)
    monkeypatch.setattr(pool, "_LOOK_AGAIN_SECONDS", 0)
    return nodes


def placements(workers, waiting=(TRAIN, PREDICT)):
    for _ in range(3):
        workers.collect(waiting, waiting[:1])
    return [executor.placement for executor in workers._executors]


def test_no_other_worker_takes_the_room_of_a_cell_that_waits_for_a_lost_host(nodes):
    nodes += [HOST]
    workers = pool.RayWorkers(None, share=1)
    assert placements(workers) == [Placement(1, 0, 2, True)]
    assert "waiting up to 30.0 more minutes for nodes that hold 2 worker(s)" in workers.obstacles[0]
    nodes += [HOST]
    workers._executors.append(idle := Pending(Placement(1, 0)))
    idle.outcome, idle.has_started = None, True
    assert placements(workers) == [Placement(1, 0, 2, True)]


def test_a_worker_starts_ahead_of_its_step_where_there_is_room(nodes):
    nodes += [HOST] * 4
    assert placements(pool.RayWorkers(None, share=1)) == [Placement(1, 0, 2, True), Placement(1, 0)]


def test_losing_the_last_gpu_moves_no_work_to_a_cpu(nodes):
    nodes += [HOST, {"CPU": 1, "GPU": 1}]
    workers = pool.RayWorkers(None, share=1)
    assert placements(workers, [PREDICT]) == [Placement(1, 1)]
    nodes.pop()
    assert placements(workers, [PREDICT]) == [Placement(1, 1)]
