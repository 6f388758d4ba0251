"""When two ways of computing something count as the same."""

import torch
from torch import Tensor

TOLERANCES = {torch.float32: 1e-3, torch.bfloat16: 0.2}
"""The largest `relative_error` that rounding explains, by the model's number format."""


def agrees(found: Tensor, reference: Tensor) -> bool:
    """Whether one kernel's output is another's, but for rounding. A NaN agrees with nothing.

    A single operation rounds far less than a whole model does, so it gets a quarter of the tolerance.
    """
    if found.shape != reference.shape:
        return False
    difference = (found.float() - reference.float()).norm()
    return bool(difference <= TOLERANCES[reference.dtype] / 4 * reference.float().norm())


def relative_error(found: Tensor, reference: Tensor) -> float:
    """The root mean square of the difference between two sets of logits, over the spread of the reference's.

    Both are [tokens, vocabulary]. A constant that is added to all of a token's logits changes nothing, and is ignored.
    """
    difference = found.float() - reference.float()
    return float((difference.var(-1).mean() / reference.float().var(-1).mean()).sqrt())
