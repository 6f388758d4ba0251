"""Does this model, or this method, really understand idioms better?"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from idiomgrid.api.backend import Backend, backend
    from idiomgrid.api.inquiry import Inquiry, Items
    from idiomgrid.api.judge import Judge, judge
    from idiomgrid.api.method import AdaptedModel, Backbone, GenerativeMethod, method
    from idiomgrid.api.metrics.answers import Answers
    from idiomgrid.api.metrics.base import Baseline, Calibration, Metric, MetricRequest, Needs, Statistics, Unavailable
    from idiomgrid.api.metrics.baselines import TextBaseline
    from idiomgrid.api.metrics.picks import FloorPicks, PickingMetric
    from idiomgrid.api.metrics.registry import metric
    from idiomgrid.api.model import Model, Prompt, Reply
    from idiomgrid.api.panels import Panel
    from idiomgrid.api.requests import Abilities, Call, Generate, Likelihood, PairScore
    from idiomgrid.api.rows import Rows
    from idiomgrid.api.tasks.base import task
    from idiomgrid.api.tasks.generative import GenerativeTask
    from idiomgrid.api.work import Features, Fitting
    from idiomgrid.builtin.admire.ranker import Ranker
    from idiomgrid.cli.notebook import run
    from idiomgrid.compute.worker import device
    from idiomgrid.data.problems import Problems
    from idiomgrid.data.reading import Layout, TableReader
    from idiomgrid.data.records import Dataset, Record
    from idiomgrid.data.splits import Partition
    from idiomgrid.data.table_set import Tables
    from idiomgrid.data.tables import TableRow, read_table
    from idiomgrid.errors import InputError, StepError, UnsuitedError
    from idiomgrid.models.encoders.cross_settings import CrossEncoderSettings
    from idiomgrid.models.encoders.frozen import Encoder
    from idiomgrid.models.pretrained import language_model
    from idiomgrid.pipeline.score_files import score
    from idiomgrid.report.frames import items, results
    from idiomgrid.spec.base import UNHASHED, Checkpoint, Settings, digest
    from idiomgrid.spec.benchmark import Cell
    from idiomgrid.spec.data import Data
    from idiomgrid.spec.file import File
    from idiomgrid.spec.judges import LocalJudge
    from idiomgrid.spec.scoring import Scoring
    from idiomgrid.spec.sections import section
    from idiomgrid.store.steps import Job

# Imported on first use: every worker and command imports this package, and most need none of these.
_MODULES = {
    "api.backend": ["Backend", "backend"],
    "api.inquiry": ["Inquiry", "Items"],
    "api.judge": ["Judge", "judge"],
    "api.method": ["AdaptedModel", "Backbone", "GenerativeMethod", "method"],
    "api.metrics.answers": ["Answers"],
    "api.metrics.base": ["Baseline", "Calibration", "Metric", "MetricRequest", "Needs", "Statistics", "Unavailable"],
    "api.metrics.baselines": ["TextBaseline"],
    "api.metrics.picks": ["FloorPicks", "PickingMetric"],
    "api.metrics.registry": ["metric"],
    "api.model": ["Model", "Prompt", "Reply"],
    "api.panels": ["Panel"],
    "api.requests": ["Abilities", "Call", "Generate", "Likelihood", "PairScore"],
    "api.rows": ["Rows"],
    "api.tasks.base": ["task"],
    "api.tasks.generative": ["GenerativeTask"],
    "api.work": ["Features", "Fitting"],
    "builtin.admire.ranker": ["Ranker"],
    "cli.notebook": ["run"],
    "compute.worker": ["device"],
    "data.problems": ["Problems"],
    "data.reading": ["Layout", "TableReader"],
    "data.records": ["Dataset", "Record"],
    "data.splits": ["Partition"],
    "data.table_set": ["Tables"],
    "data.tables": ["TableRow", "read_table"],
    "errors": ["InputError", "StepError", "UnsuitedError"],
    "models.encoders.frozen": ["Encoder"],
    "models.encoders.cross_settings": ["CrossEncoderSettings"],
    "models.pretrained": ["language_model"],
    "pipeline.score_files": ["score"],
    "report.frames": ["items", "results"],
    "spec.base": ["Checkpoint", "Settings", "UNHASHED", "digest"],
    "spec.benchmark": ["Cell"],
    "spec.data": ["Data"],
    "spec.file": ["File"],
    "spec.judges": ["LocalJudge"],
    "spec.scoring": ["Scoring"],
    "spec.sections": ["section"],
    "store.steps": ["Job"],
}
__all__ = sorted(name for names in _MODULES.values() for name in names)


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
