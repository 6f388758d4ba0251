"""Describes a cross-encoder, and trains one to rank. Importing this loads no torch."""

from collections.abc import Sequence
from typing import Any

from idiomgrid.models.hf.support import check_lora
from idiomgrid.spec.base import Checkpoint, Settings
from idiomgrid.spec.training import Lora, Precision, Training
from idiomgrid.store.steps import Job

Example = tuple[str, Sequence[str], int]


class CrossEncoderSettings(Settings):
    """An encoder that reads a context and an option together, and gives the pair a score."""

    backbone: Checkpoint
    """Its ranking or entailment head is kept, if it has one."""
    lora: Lora | None
    """With the benchmark's `lora`, adapters and the head are trained. Without it, every weight is."""
    max_tokens: int
    """For context and option together. Only the option is cut, and a long context gets more room."""

    def check(self) -> None:
        """Raises InputError for settings of LoRA that cannot work."""
        if self.lora:
            check_lora(self.lora)

    def fit(
        self,
        job: Job[Any],
        train: Sequence[Example],
        validation: Sequence[Example],
        *,
        training: Training,
        precision: Precision,
        seed: int,
        margin: float,
        random_share: float = 1.0,
    ) -> None:
        """Trains it to score the right option above a wrong one, as the work of a `Fitting`, and stores its weights.

        Args:
            train: Each example is a context, its options with the right one first, and a length by which like
                examples are batched together. All have equally many options.
            validation: The examples by which the epochs are judged.
            training: The benchmark's `training`.
            margin: By how much the right option must outscore the wrong one.
            random_share: The share of the steps, at the start, in which the wrong option is a random one. In the
                rest it is the hardest.
        """
        import torch

        from idiomgrid.models.encoders.cross import CrossEncoder, MarginObjective, RankedExample
        from idiomgrid.training.fit import fit

        def as_pairs(examples: Sequence[Example]) -> list[RankedExample]:
            return [
                RankedExample([[(context, option) for option in options]], length)
                for context, options, length in examples
            ]

        torch.manual_seed(seed)
        model = CrossEncoder(self, activation_checkpointing=training.activation_checkpointing)
        objective = MarginObjective(margin, hardest=random_share < 1, random_share=random_share)
        fit(job, model, objective, as_pairs(train), as_pairs(validation), training, precision, seed, margin)
