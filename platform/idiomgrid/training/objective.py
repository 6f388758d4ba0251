"""What the training loop needs to know of a task."""

from collections.abc import Sequence
from typing import Protocol, TypeVar, runtime_checkable

from torch import Tensor, nn

E = TypeVar("E", contravariant=True)


class Objective(Protocol[E]):
    def terms(self, example: E) -> int:
        """How many terms the example adds to the loss: its answer tokens, or 1."""

    def length(self, example: E) -> int:
        """Examples of like length share a micro-batch, which saves padding."""

    def loss(self, model: nn.Module, examples: Sequence[E]) -> Tensor:
        """The sum of the examples' terms. The loop divides by their count in the whole batch.

        Reach parameters only by calling `model(...)`, equally often for any examples, or ZeRO-3 hangs. In validation
        `model.training` is off, and the loss should not be random.
        """


@runtime_checkable
class RankingObjective(Objective[E], Protocol):
    """An objective whose model puts options in order.

    Its loss cannot tell the best epoch: a model that gives every option one score has a lower loss than one that ranks
    better but is sometimes sure and wrong.
    """

    def loss_and_reciprocal_ranks(self, model: nn.Module, examples: Sequence[E]) -> Tensor:
        """Two sums over validation examples' terms, from one pass: of the loss, and of 1 / the right option's place.

        An option that ties with the right one is ahead of it.
        """


@runtime_checkable
class StagedObjective(Objective[E], Protocol):
    """An objective that may train against random negatives first, and harder ones after. Validation does not change."""

    random_share: float
    """The share of the steps in the first stage, or 0 if there is only one stage."""

    def set_progress(self, progress: float) -> None:
        """Is told before each step, also after a resumption, what share of all steps has been taken."""
