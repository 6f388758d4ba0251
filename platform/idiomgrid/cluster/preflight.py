"""Checks, before anything runs, that the cluster can do what is asked of it."""

import uuid
from collections.abc import Iterator, Sequence
from importlib.util import find_spec

from idiomgrid.cluster.connection import is_embedded
from idiomgrid.cluster.resources import Node, live_nodes, nodes_blind_to, shortfall
from idiomgrid.cluster.runner import Order
from idiomgrid.errors import InputError
from idiomgrid.spec.judges import VllmJudge
from idiomgrid.store.artifacts import Store


def check_cluster(orders: Sequence[Order], store: Store) -> None:
    nodes = live_nodes()
    problems: dict[str, str] = {}
    for order in orders:
        if order.step.runs_on != "driver" and (lack := shortfall(order.resources, nodes)):
            problems.setdefault(lack, f"{order.label} {lack}")
        for problem in _judge_problems(order, nodes):
            problems[problem] = problem
    probe = f"probes/{uuid.uuid4().hex}"
    store.files.write(probe, b"")
    try:
        if not is_embedded() and (blind := nodes_blind_to(store.files, probe)):
            problems["store"] = (
                f"the store {store.files.location} cannot be seen from {', '.join(blind)}. Give --out a folder that "
                "every node shares, or an s3:// URI for which every node has credentials"
            )
    finally:
        store.files.remove(probe)
    if problems:
        raise InputError(*problems.values())


def _judge_problems(order: Order, nodes: Sequence[Node]) -> Iterator[str]:
    """Judges start last, so what they lack would otherwise show only after all the training."""
    if order.judges is None or order.judges.url:
        return
    gpus = [node.get("GPU", 0) for node in nodes]
    for role, judge in order.judges.by_role.items():
        if not isinstance(judge, VllmJudge):
            continue
        fits = judge.replica_gpus <= max(gpus) and judge.replica_gpus * judge.replicas <= sum(gpus)
        if not fits and not order.resources.wait_for_nodes:
            yield (
                f"the {role} judge needs {judge.replicas} replica(s) of {judge.replica_gpus:g} GPUs, but the cluster "
                f"has {sum(gpus):g} GPUs, at most {max(gpus):g} on a node. `--set judges={{}}` takes the CPU judges"
            )
        elif is_embedded() and not judge.python and not find_spec("vllm"):
            yield f"the {role} judge needs vLLM: install idiomgrid's `vllm` extra"
