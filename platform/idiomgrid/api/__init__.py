"""What a plug-in implements or is handed: tasks, requests, models, methods, metrics and judges."""
