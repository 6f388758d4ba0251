"""Figurative entailment: FLUTE and V-FLUTE."""
