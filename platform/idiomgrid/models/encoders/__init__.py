"""Encoders that score options: a cross-encoder by its head, and a dual encoder by cosine."""
