"""Moved."""

from idiomgrid.models.encoders.sentences import SentenceEncoder

__all__ = ["SentenceEncoder"]
