"""Does this model, or this method, really understand idioms better?"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from idiomgrid.api.inquiry import Inquiry, Items
    from idiomgrid.api.panels import Panel
    from idiomgrid.api.requests import Abilities, Call, Generate, Likelihood
    from idiomgrid.builtin.admire.ranker import Ranker
    from idiomgrid.cli.notebook import run
    from idiomgrid.data.records import Dataset, Record
    from idiomgrid.errors import InputError, StepError
    from idiomgrid.judges.base import Judge, judge
    from idiomgrid.models.interface import Model, Prompt, Reply
    from idiomgrid.models.methods import Backbone, GenerativeMethod, method
    from idiomgrid.pipeline.score_files import score
    from idiomgrid.report.frames import items, results
    from idiomgrid.scoring.base import Metric, Needs, Unavailable
    from idiomgrid.scoring.registry import metric
    from idiomgrid.spec.base import Settings
    from idiomgrid.spec.file import File
    from idiomgrid.spec.judges import LocalJudge
    from idiomgrid.spec.sections import section
    from idiomgrid.tasks.backends import Backend, backend
    from idiomgrid.tasks.base import task
    from idiomgrid.tasks.generative.task import GenerativeTask

# Imported on first use: every worker and command imports this package, and most need none of these.
_MODULES = {
    "api.inquiry": ["Inquiry", "Items"],
    "api.requests": ["Abilities", "Call", "Generate", "Likelihood"],
    "api.panels": ["Panel"],
    "builtin.admire.ranker": ["Ranker"],
    "cli.notebook": ["run"],
    "data.records": ["Dataset", "Record"],
    "errors": ["InputError", "StepError"],
    "models.interface": ["Model", "Prompt", "Reply"],
    "models.methods": ["Backbone", "GenerativeMethod", "method"],
    "pipeline.score_files": ["score"],
    "report.frames": ["items", "results"],
    "scoring.base": ["Metric", "Needs", "Unavailable"],
    "scoring.registry": ["metric"],
    "spec.base": ["Settings"],
    "spec.sections": ["section"],
    "judges.base": ["Judge", "judge"],
    "spec.judges": ["LocalJudge"],
    "spec.file": ["File"],
    "tasks.backends": ["Backend", "backend"],
    "tasks.base": ["task"],
    "tasks.generative.task": ["GenerativeTask"],
}
__all__ = sorted(name for names in _MODULES.values() for name in names)


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
