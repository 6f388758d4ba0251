"""The back end `transformers`: a checkpoint that is loaded, tuned and run in the worker's own process."""
