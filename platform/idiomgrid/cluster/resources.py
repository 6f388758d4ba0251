"""What a cell asks of the cluster, and whether the cluster has it."""

from dataclasses import dataclass
from typing import Any, Self

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from idiomgrid.spec.training import Resources
from idiomgrid.store.files import Files

Node = dict[str, float]


@dataclass(frozen=True)
class Worker:
    cpus: int
    gpus: float

    def fitting(self, node: Node) -> int:
        by_cpu = int(node.get("CPU", 0) // self.cpus)
        return min(by_cpu, int(node.get("GPU", 0) * int(1 / self.gpus))) if self.gpus else by_cpu


def live_nodes() -> list[Node]:
    return [node["Resources"] for node in ray.nodes() if node["Alive"]]


def _working_nodes() -> list[dict[str, Any]]:
    """A head without cores takes no work."""
    return [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]


def working_node_ids() -> list[str]:
    """Or else this node, while the cluster has yet to grow."""
    return [node["NodeID"] for node in _working_nodes()] or [ray.get_runtime_context().get_node_id()]


def worker_for(resources: Resources, nodes: list[Node]) -> Worker:
    with_gpus = [node for node in nodes if node.get("GPU")]
    gpus = float(bool(with_gpus)) if resources.gpus_per_worker is None else resources.gpus_per_worker
    if resources.cpus_per_worker:
        return Worker(resources.cpus_per_worker, gpus)
    if gpus:
        return Worker(max(1, int(min((node["CPU"] / node["GPU"] * gpus for node in with_gpus), default=1))), gpus)
    cores = [node["CPU"] for node in nodes if node.get("CPU")] or [1]
    on_each_node = -(-resources.workers // len(cores))
    return Worker(max(1, int(min(cores) // on_each_node)), gpus)


@dataclass(frozen=True)
class Shape:
    """The workers that run a step together."""

    worker: Worker
    workers: int = 1
    spread: bool = False

    @classmethod
    def of(cls, resources: Resources, nodes: list[Node]) -> Self:
        return cls(worker_for(resources, nodes), resources.workers, resources.spread and resources.workers > 1)

    def fitting(self, nodes: list[Node]) -> int:
        places = [self.worker.fitting(node) for node in nodes]
        return 0 if self.spread and sum(map(bool, places)) < self.workers else sum(places) // self.workers


def capacity(resources: Resources, nodes: list[Node]) -> int:
    """How many such cells the nodes hold at once."""
    return Shape.of(resources, nodes).fitting(nodes)


def shortfall(resources: Resources, nodes: list[Node]) -> str | None:
    if resources.wait_for_nodes or capacity(resources, nodes):
        return None
    worker = worker_for(resources, nodes)
    have = "; ".join(f"{node.get('CPU', 0):g} CPUs and {node.get('GPU', 0):g} GPUs" for node in nodes)
    return (
        f"needs {resources.workers} worker(s) of {worker.cpus} CPUs and {worker.gpus:g} GPUs"
        f"{', each on its own node' if resources.spread else ''}, but the cluster's nodes have {have}. "
        "Change `resources`, or set resources.wait_for_nodes if the cluster grows on demand"
    )


@ray.remote(num_cpus=0)
def _sees(files: Files, path: str) -> bool:
    try:
        return files.read(path) is not None
    except OSError:
        return False


def nodes_blind_to(files: Files, probe: str) -> list[str]:
    """The addresses of working nodes that do not see a file that the driver has just written."""
    working = _working_nodes()
    places = [NodeAffinitySchedulingStrategy(node["NodeID"], soft=False) for node in working]
    seen = ray.get([_sees.options(scheduling_strategy=place).remote(files, probe) for place in places])
    return [node["NodeManagerAddress"] for node, sees in zip(working, seen, strict=True) if not sees]
