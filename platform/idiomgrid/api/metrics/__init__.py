"""What a metric is, what it is handed, and the answers that need no model."""
