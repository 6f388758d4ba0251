"""Moved."""

from idiomgrid.models.encoders.clip import load_clip

__all__ = ["load_clip"]
