"""The step keys of the shipped benchmarks, planned on the released project's data."""

from idiomgrid.pipeline.grid import Grid, find_document
from idiomgrid.pipeline.importing import Source
from idiomgrid.pipeline.plan import Planner
from idiomgrid.store.artifacts import Store

DATA = {"explain": "idioms.csv", "entail": "claims.csv", "admire": "admire"}


def step_keys(name, project):
    """Scores are left out: they are cheap, and a release may correct them."""
    document = find_document(name)
    settings = Grid(document).settings()
    data = {} if settings.data.path else {"data.path": str(project / DATA[settings.task])}
    cells = Grid(document, data).cells()
    # A store keeps the order of rows that it first saw. The release imported them in the file's order.
    store = Store(project / "data-only")
    for data in {cell.settings.data.model_dump_json(): cell.settings.data for cell in cells}.values():
        Source(settings.task, data).import_into(store)
    planned = Planner(store, ask_hub=False).plan(cells)
    return sorted({step.key for cell in planned for step in cell.steps if step.kind != "score"})
