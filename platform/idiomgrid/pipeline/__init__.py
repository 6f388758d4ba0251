"""The plan over a benchmark's steps."""
