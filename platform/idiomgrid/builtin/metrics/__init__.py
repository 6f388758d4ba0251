"""Metrics that compare any text with a gold text."""
