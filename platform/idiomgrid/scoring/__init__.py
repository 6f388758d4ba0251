"""Per-item statistics, their aggregation and significance."""
