"""Does this model, or this method, really understand idioms better?"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from idiomgrid.api.backend import Backend, backend
    from idiomgrid.api.inquiry import Inquiry, Items
    from idiomgrid.api.judge import Judge, judge
    from idiomgrid.api.method import Backbone, GenerativeMethod, method
    from idiomgrid.api.metrics.base import Metric, Needs, Unavailable
    from idiomgrid.api.metrics.registry import metric
    from idiomgrid.api.model import Model, Prompt, Reply
    from idiomgrid.api.panels import Panel
    from idiomgrid.api.requests import Abilities, Call, Generate, Likelihood
    from idiomgrid.api.tasks.base import task
    from idiomgrid.api.tasks.generative import GenerativeTask
    from idiomgrid.builtin.admire.ranker import Ranker
    from idiomgrid.cli.notebook import run
    from idiomgrid.data.records import Dataset, Record
    from idiomgrid.errors import InputError, StepError
    from idiomgrid.pipeline.score_files import score
    from idiomgrid.report.frames import items, results
    from idiomgrid.spec.base import Settings
    from idiomgrid.spec.file import File
    from idiomgrid.spec.judges import LocalJudge
    from idiomgrid.spec.sections import section

# Imported on first use: every worker and command imports this package, and most need none of these.
_MODULES = {
    "api.inquiry": ["Inquiry", "Items"],
    "api.requests": ["Abilities", "Call", "Generate", "Likelihood"],
    "api.panels": ["Panel"],
    "builtin.admire.ranker": ["Ranker"],
    "cli.notebook": ["run"],
    "data.records": ["Dataset", "Record"],
    "errors": ["InputError", "StepError"],
    "api.model": ["Model", "Prompt", "Reply"],
    "api.method": ["Backbone", "GenerativeMethod", "method"],
    "pipeline.score_files": ["score"],
    "report.frames": ["items", "results"],
    "api.metrics.base": ["Metric", "Needs", "Unavailable"],
    "api.metrics.registry": ["metric"],
    "spec.base": ["Settings"],
    "spec.sections": ["section"],
    "api.judge": ["Judge", "judge"],
    "spec.judges": ["LocalJudge"],
    "spec.file": ["File"],
    "api.backend": ["Backend", "backend"],
    "api.tasks.base": ["task"],
    "api.tasks.generative": ["GenerativeTask"],
}
__all__ = sorted(name for names in _MODULES.values() for name in names)


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
