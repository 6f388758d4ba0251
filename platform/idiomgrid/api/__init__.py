"""How a task or a metric asks a model: requests, and the inquiry that makes them. None of it loads torch."""
