"""Does this model, or this method, really understand idioms better?"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from idiomgrid.cli.notebook import run
    from idiomgrid.data.records import Dataset, Record
    from idiomgrid.errors import InputError, StepError
    from idiomgrid.models.methods import Backbone, GenerativeMethod, method
    from idiomgrid.pipeline.scoring import score
    from idiomgrid.report.frames import items, results
    from idiomgrid.scoring.registry import metric
    from idiomgrid.spec.base import Settings
    from idiomgrid.tasks.base import task
    from idiomgrid.tasks.generative.task import GenerativeTask

# Imported on first use: every worker and command imports this package, and most need none of these.
_MODULES = {
    "cli.notebook": ["run"],
    "data.records": ["Dataset", "Record"],
    "errors": ["InputError", "StepError"],
    "scoring.registry": ["metric"],
    "models.methods": ["Backbone", "GenerativeMethod", "method"],
    "pipeline.scoring": ["score"],
    "report.frames": ["items", "results"],
    "spec.base": ["Settings"],
    "tasks.base": ["task"],
    "tasks.generative.task": ["GenerativeTask"],
}
__all__ = [
    "Backbone", "Dataset", "GenerativeMethod", "GenerativeTask", "InputError", "Record", "Settings", "StepError",
    "items", "method", "metric", "results", "run", "score", "task",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
