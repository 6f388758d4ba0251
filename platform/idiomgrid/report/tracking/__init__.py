"""MLflow as a view of the store: one run for each cell, which can be rebuilt at any time."""

from idiomgrid.report.tracking.tracker import Tracker, TrackingError

__all__ = ["Tracker", "TrackingError"]
