"""Checks, before anything runs, that the cluster can do what is asked of it."""

import uuid
from collections.abc import Sequence

import ray

from idiomgrid.cluster.assignments import Assignment
from idiomgrid.cluster.connection import connect, is_embedded, live_nodes, on_node, working_nodes
from idiomgrid.cluster.resources import shortfall
from idiomgrid.errors import InputError
from idiomgrid.pipeline.hardware import Gpu, local_gpu
from idiomgrid.store.artifacts import Store
from idiomgrid.store.files import Files


def check_cluster(assignments: Sequence[Assignment], store: Store) -> None:
    nodes, can_grow = live_nodes(), not is_embedded()
    waits = can_grow and any(each.resources.wait_for_nodes for each in assignments)
    placed = {each.resources: each.label for each in assignments if each.step.runs_on not in ("driver", "served")}
    problems = []
    for resources, label in placed.items():
        lack = shortfall(resources, nodes, can_grow=can_grow)
        if lack:
            problems.append(f"{label} {lack}")
    # Hosted models start last, so what they lack would otherwise show only after all the training.
    for judges in {each.judges for each in assignments if each.judges}:
        from idiomgrid.cluster.serve import judge_problems

        problems += judge_problems(judges, waits)
    served = [each.step for each in assignments if each.step.runs_on == "served"]
    if served:
        from idiomgrid.cluster.hosted import served_problems

        problems += served_problems(served, waits)
    blind = [] if is_embedded() else _nodes_blind_to(store.files)
    if blind:
        problems.append(
            f"the store {store.files.location} cannot be seen from {', '.join(blind)}. Give --out a folder that "
            "every node shares, or an s3:// URI for which every node has credentials"
        )
    if problems:
        raise InputError(*dict.fromkeys(problems))


def cluster_gpu() -> Gpu | None:
    """The least of the cluster's GPUs. The driver's node often has none."""
    with connect():
        look = ray.remote(num_cpus=0)(local_gpu)
        nodes = [node["NodeID"] for node in ray.nodes() if node["Alive"] and node["Resources"].get("GPU")]
        gpus = list(filter(None, ray.get([look.options(scheduling_strategy=on_node(node)).remote() for node in nodes])))
    return Gpu(min(gpu.memory_gib for gpu in gpus), all(gpu.has_bf16 for gpu in gpus)) if gpus else None


@ray.remote(num_cpus=0)
def _sees(files: Files, path: str) -> bool:
    try:
        return files.read(path) is not None
    except OSError:
        return False


def _nodes_blind_to(files: Files) -> list[str]:
    """The addresses of working nodes that do not see a file that the driver has just written."""
    probe, nodes = f"probes/{uuid.uuid4().hex}", working_nodes()
    files.write(probe, b"")
    try:
        seen = ray.get([_sees.options(scheduling_strategy=on_node(node)).remote(files, probe) for node in nodes])
    finally:
        files.remove(probe)
    return [address for address, sees in zip(nodes.values(), seen, strict=True) if not sees]
