"""What a cell asks of the cluster, and whether the cluster has it."""

from dataclasses import dataclass
from typing import Self

from idiomgrid.spec.training import Resources

Node = dict[str, float]


@dataclass(frozen=True)
class Placement:
    """The workers that run a step together, and what each of them holds."""

    cpus: int
    gpus: float
    workers: int = 1
    spread: bool = False

    @classmethod
    def of(cls, resources: Resources, nodes: list[Node]) -> Self:
        nodes = [node for node in nodes if node.get("CPU")]
        with_gpus = [node for node in nodes if node.get("GPU")]
        gpus = float(bool(with_gpus)) if resources.gpus_per_worker is None else resources.gpus_per_worker
        if gpus:
            shares = [node["CPU"] / node["GPU"] * gpus for node in with_gpus]
        else:
            shares = [node["CPU"] / -(-resources.workers // len(nodes)) for node in nodes]
        cpus = resources.cpus_per_worker or max(1, int(min(shares, default=1)))
        return cls(cpus, gpus, resources.workers, resources.spread and resources.workers > 1)

    def __str__(self) -> str:
        apart = ", each on its own node" if self.spread else ""
        return f"{self.workers} worker(s) of {self.cpus} CPUs and {self.gpus:g} GPUs{apart}"

    def capacity(self, nodes: list[Node]) -> int:
        """How many such groups of workers the nodes hold at once."""
        places = [int(node.get("CPU", 0) // self.cpus) for node in nodes]
        if self.gpus:
            by_gpu = [int(node.get("GPU", 0) * int(1 / self.gpus)) for node in nodes]
            places = list(map(min, places, by_gpu))
        return 0 if self.spread and sum(map(bool, places)) < self.workers else sum(places) // self.workers


def describe(nodes: list[Node]) -> str:
    each = (f"{node.get('CPU', 0):g} CPUs and {node.get('GPU', 0):g} GPUs" for node in nodes)
    return f"the cluster's nodes have {'; '.join(each)}"


def shortfall(resources: Resources, nodes: list[Node], *, can_grow: bool = True) -> str | None:
    """Why a cell with these resources cannot run, if it cannot."""
    placement, waits = Placement.of(resources, nodes), resources.wait_for_nodes and can_grow
    if placement.workers > 1 and 0 < placement.gpus < 1 and not placement.spread:
        return "may put two of its workers on one GPU, which NCCL refuses. Set resources.gpus_per_worker=1"
    if waits and resources.gpus_per_worker is None and not placement.gpus:
        return "waits for nodes, but no node has a GPU yet. Set resources.gpus_per_worker to 1, or to 0 for the CPU"
    if waits or placement.capacity(nodes):
        return None
    advice = ", or set resources.wait_for_nodes if the cluster grows on demand" if can_grow else ""
    return f"needs {placement}, but {describe(nodes)}. Change `resources`{advice}"
