"""The generative variants. Importing this does not import torch."""

from typing import get_args

from idiomgrid.spec.generative import WITH_SOFT_TOKENS, Variant

VARIANTS: tuple[str, ...] = get_args(Variant)


def needs_signals(variant: str) -> bool:
    return variant in WITH_SOFT_TOKENS
