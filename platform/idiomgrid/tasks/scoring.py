"""The steps that score a cell's predictions."""

from idiomgrid.metrics.stored import write_scores

__all__ = ["write_scores"]
