"""The step keys of the shipped benchmarks, planned on a released project's data."""

from pathlib import Path

from idiomgrid.pipeline.grid import Grid, find_document
from idiomgrid.pipeline.importing import Source
from idiomgrid.pipeline.plan import Planner
from idiomgrid.store.artifacts import Store

DATA = {"explain": "idioms.csv", "literal-trap": "idioms.csv", "entail": "claims.csv", "admire": "admire"}


def step_keys(name, project, suite=None, *, store=None, in_file_order=False, changes=None):
    """The keys of the records and trainings. A release may predict and score anew. `suite` holds the public sets."""
    document, store = find_document(name), Store(store or project / "data-only")
    settings = Grid(document).settings()
    path = suite if settings.task == "choice" else project / DATA[settings.task]
    given = {} if isinstance(settings.data.path, Path) else {"data.path": str(path)}
    cells = Grid(document, given | (changes or {})).cells()
    # A store keeps the order of rows that it first saw.
    for data in {cell.settings.data.model_dump_json(): cell.settings.data for cell in cells if in_file_order}.values():
        Source(settings.task, data).import_into(store)
    planned = Planner(store, ask_hub=False).plan(cells)
    return sorted({step.key for cell in planned for step in cell.steps if step.kind in ("data", "train")})
