"""Each task binds records, a model, a loss and metrics into steps."""
