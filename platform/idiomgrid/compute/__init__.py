"""The device that a worker computes on: its kernels, its memory and its cores."""
