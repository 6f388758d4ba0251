import pytest

from idiomgrid.cluster.resources import Placement, shortfall
from idiomgrid.spec.training import Resources

GPU_CLUSTER = [{}, {"CPU": 32, "GPU": 4}, {"CPU": 32, "GPU": 4}]


@pytest.mark.parametrize(
    ("asked", "nodes", "worker", "cells"),
    [
        ({}, GPU_CLUSTER, (8, 1), 8),
        ({"workers": 8}, GPU_CLUSTER, (8, 1), 1),
        ({"gpus_per_worker": 0.5}, GPU_CLUSTER, (4, 0.5), 16),
        ({"workers": 3, "spread": True}, GPU_CLUSTER, (8, 1), 0),
        ({}, [{"GPU": 1}, {"CPU": 8, "GPU": 1}], (8, 1), 1),
        ({}, [{"CPU": 2}], (2, 0), 1),
        ({"workers": 2}, [{"CPU": 2}], (1, 0), 1),
        ({"gpus_per_worker": 1}, [{"CPU": 2}], (1, 1), 0),
    ],
)
def test_cells_get_one_gpu_each_or_else_a_nodes_cores(asked, nodes, worker, cells):
    resources = Resources(**asked)
    placement = Placement.of(resources, nodes)
    assert ((placement.cpus, placement.gpus), placement.capacity(nodes)) == (worker, cells)
    assert (shortfall(resources, nodes) is None) == bool(cells)


@pytest.mark.parametrize(
    ("asked", "nodes", "can_grow", "cause"),
    [
        ({"workers": 2, "gpus_per_worker": 0.5}, GPU_CLUSTER, True, "two of its workers on one GPU"),
        ({"wait_for_nodes": True}, [{"CPU": 2}], True, "no node has a GPU yet"),
        ({"wait_for_nodes": True, "gpus_per_worker": 1}, [{"CPU": 2}], False, "needs 1 worker(s) of 1 CPUs and 1 GPUs"),
    ],
)
def test_resources_that_cannot_be_obeyed_are_refused(asked, nodes, can_grow, cause):
    assert cause in shortfall(Resources(**asked), nodes, can_grow=can_grow)


def test_a_cluster_that_grows_is_waited_for():
    assert shortfall(Resources(wait_for_nodes=True, gpus_per_worker=1), [{}]) is None
