"""Token sequences as a tree, in which whatever they begin with in common stands once."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray


def common_prefix(first: Sequence[int], second: Sequence[int]) -> int:
    different = (index for index, (left, right) in enumerate(zip(first, second, strict=False)) if left != right)
    return next(different, min(len(first), len(second)))


class PrefixTree:
    """Nodes are numbered depth first, so a node's descendants are those between it and its `end`."""

    def __init__(self, sequences: Sequence[Sequence[int]]) -> None:
        self.paths: list[NDArray[np.int64]] = [np.empty(0, np.int64)] * len(sequences)
        """Each sequence's nodes."""
        owners, depths, parents = [], [], []
        previous: Sequence[int] = ()
        path, count = np.empty(0, np.int64), 0
        for index in sorted(range(len(sequences)), key=lambda index: list(sequences[index])):
            sequence = sequences[index]
            shared = common_prefix(previous, sequence)
            new = len(sequence) - shared
            path = self.paths[index] = np.concatenate([path[:shared], np.arange(count, count + new)])
            owners.append(np.full(new, index))
            depths.append(np.arange(shared, len(sequence)))
            parents.append(np.append(-1, path)[shared:-1])
            previous, count = sequence, count + new
        self.owner = np.concatenate(owners)
        """A sequence that passes through the node."""
        self.depth = np.concatenate(depths)
        self.parent = np.concatenate(parents)
        self.end = np.zeros(count, np.int64)
        for path in self.paths:
            self.end[path] = np.maximum(self.end[path], path[-1] + 1)

    def __len__(self) -> int:
        return len(self.depth)

    def is_ancestor(self, nodes: NDArray[np.int64], others: NDArray[np.int64]) -> NDArray[np.bool_]:
        """[node, other]: whether the other is the node, or lies on the way to it."""
        return (others <= nodes[:, None]) & (nodes[:, None] < self.end[others])

    def inner_nodes(self, size: int, block: NDArray[np.int64]) -> Iterator[NDArray[np.int64]]:
        """The nodes that have children, about `size` at a time. Those with one `block` above 0 stay together."""
        inner = np.flatnonzero(self.end > np.arange(len(self)) + 1)
        start = 0
        while start < len(inner):
            stop = start + size
            while stop < len(inner) and 0 < block[inner[stop]] == block[inner[stop - 1]]:
                stop += 1
            yield inner[start:stop]
            start = stop
