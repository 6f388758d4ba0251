"""When two ways of computing a model's logits count as the same."""

import torch
from torch import Tensor

TOLERANCES = {torch.float32: 1e-3, torch.bfloat16: 0.1}
"""The largest `relative_error` that rounding explains, by the model's number format."""


def relative_error(found: Tensor, reference: Tensor) -> float:
    """The root mean square of the difference between two sets of logits, over the spread of the reference's.

    Both are [tokens, vocabulary]. A constant that is added to all of a token's logits changes nothing, and is ignored.
    """
    difference = found.float() - reference.float()
    return float((difference.var(-1).mean() / reference.float().var(-1).mean()).sqrt())
