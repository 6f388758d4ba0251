"""The one DeepSpeed loop, with its losses and checkpoints."""
