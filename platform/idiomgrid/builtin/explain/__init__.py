"""Explaining idioms: the task, its corpus and the metrics that need an idiom."""
