import pytest

from idiomgrid.pipeline.grid import Grid, find_document
from idiomgrid.pipeline.plan import Planner, missing_steps, register
from idiomgrid.pipeline.preflight import writable_store
from idiomgrid.store.steps import run_step


@pytest.fixture(scope="session")
def cells():
    def of(data, variant, settings=(), benchmark="admire"):
        return Grid(find_document(benchmark), {"data.path": str(data), **dict(settings)}).cells({"variant": [variant]})

    return of


@pytest.fixture(scope="session")
def run():
    """Carries out a cell's steps in this process."""

    def cell_into(cell, location):
        store = writable_store(str(location))
        (planned,) = Planner(store, ask_hub=False).plan([cell])
        planned.source.import_into(store)
        register([planned], store)
        for step in missing_steps(planned, store):
            run_step(step, store)
        return store, planned.record

    return cell_into
