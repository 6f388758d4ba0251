"""What the small linear models over frozen features share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Arrays = dict[str, Array]
"""Each array's first axis is the rows."""
Weights = dict[str, Array]


def similarity(candidates: Array, query: Array) -> Array:
    """[rows, candidates], from [rows, candidates, width] and [rows, width]."""
    return np.einsum("ncd,nd->nc", candidates, query)


def relative(values: Array) -> Array:
    """Less each row's mean: only how a row's candidates differ can order them."""
    return values - values.mean(1, keepdims=True)


def spread(values: Array) -> Array:
    """The standard deviation of each entry of the last axis, or 1 where it is constant."""
    deviation = values.reshape(-1, values.shape[-1]).std(0)
    return np.where(deviation > 1e-6, deviation, 1.0)


def span_of(vectors: Array) -> Array:
    """An orthonormal basis, as columns. Weights under an L2 penalty lie within it, so fitting there is exact."""
    return np.linalg.svd(vectors.reshape(-1, vectors.shape[-1]), full_matrices=False)[2].T
