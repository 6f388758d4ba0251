"""The product at full size on a GPU, with random weights: `python -m benchmarks.speed.gpu`."""
