import pytest

from idiomgrid.cluster.resources import Worker, capacity, shortfall, worker_for
from idiomgrid.cluster.workers import as_worker
from idiomgrid.errors import StepError
from idiomgrid.spec.training import Resources

GPU_CLUSTER = [{}, {"CPU": 32, "GPU": 4}, {"CPU": 32, "GPU": 4}]


@pytest.mark.parametrize(
    ("asked", "nodes", "worker", "cells"),
    [
        ({}, GPU_CLUSTER, Worker(8, 1), 8),
        ({"workers": 8}, GPU_CLUSTER, Worker(8, 1), 1),
        ({"gpus_per_worker": 0.5}, GPU_CLUSTER, Worker(4, 0.5), 16),
        ({"workers": 3, "spread": True}, GPU_CLUSTER, Worker(8, 1), 0),
        ({}, [{"CPU": 2}], Worker(2, 0), 1),
        ({"workers": 2}, [{"CPU": 2}], Worker(1, 0), 1),
        ({"gpus_per_worker": 1}, [{"CPU": 2}], Worker(1, 1), 0),
    ],
)
def test_cells_get_one_gpu_each_or_else_a_nodes_cores(asked, nodes, worker, cells):
    resources = Resources(**asked)
    assert (worker_for(resources, nodes), capacity(resources, nodes)) == (worker, cells)
    assert (shortfall(resources, nodes) is None) == bool(cells)


def test_running_out_of_memory_gives_advice(monkeypatch):
    import torch

    monkeypatch.setattr("os.environ", {})
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    with pytest.raises(StepError, match="micro_batch_size"), as_worker(Worker(torch.get_num_threads(), 1)):
        torch.empty(2**60, dtype=torch.uint8)
