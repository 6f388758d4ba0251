"""A finished cell, back from the store."""

from idiomgrid.models.export import Pipeline
from idiomgrid.store.artifacts import Store
from idiomgrid.store.cells import CellRecord
from idiomgrid.store.steps import stored_settings
from idiomgrid.tasks.generative.predicting import trained_explainer
from idiomgrid.tasks.generative.settings import Predicting


def load_cell(store: Store, record: CellRecord) -> Pipeline:
    settings = stored_settings(store, record.artifacts("predict")[0], Predicting)
    weights = next(map(store.open, record.artifacts("train")), None)
    explainer = trained_explainer(settings.architecture, weights, keep_vision_tower=True)
    return Pipeline(explainer, settings.architecture, settings.prompt, settings.generation)
