"""Artifacts, each kept under the hash of its recipe."""
