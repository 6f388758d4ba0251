"""A finished cell, back from the store."""

from idiomgrid.data.splits import partitions
from idiomgrid.data.stored import StoredData
from idiomgrid.errors import InputError
from idiomgrid.models.export import Pipeline, Shot
from idiomgrid.models.folders import check_unchanged
from idiomgrid.spec.generative import Generation
from idiomgrid.store.artifacts import Store
from idiomgrid.store.cells import CellRecord
from idiomgrid.store.steps import stored_meta
from idiomgrid.tasks.generative.predicting import trained_model, training_seed
from idiomgrid.tasks.generative.prompts import Prompts, seeded_order, used_fields
from idiomgrid.tasks.generative.settings import Inference, Prediction


def cell_settings(store: Store, record: CellRecord) -> Prediction:
    stored = stored_meta(store, record.artifacts("predict")[0])["settings"]
    name = f"{record.model} {record.variant}"
    if "architecture" not in stored:
        raise InputError(f"{name} is behind an endpoint, so there is no model to load")
    if stored.get("fold") is not None:
        raise InputError(f"{name} is cross-validated, so it has a model for each fold; run it without cross-validation")
    inference = {name: value for name, value in stored.items() if name in Inference.model_fields}
    return Prediction(**inference, generation=stored.get("generation", Generation()))


def _shots(store: Store, record: CellRecord, settings: Prediction) -> tuple[Shot, ...]:
    if settings.shots is None:
        return ()
    data, *columns = map(store.open, record.artifacts("data"))
    reads_columns = set(used_fields(settings.prompt)) - {"text", *settings.record_type.model_fields}
    records = StoredData(data, settings.record_type, columns[0] if reads_columns else None).records
    prompts, train = Prompts(settings, ()), partitions(records, "test")[0].train
    chosen = seeded_order(train, settings.shots.seed)[: settings.shots.count]
    return tuple(Shot(idiom=shot.text, prompt=prompts.text(shot), answer=shot.description) for shot in chosen)


def load_cell(store: Store, record: CellRecord) -> Pipeline:
    settings, training = cell_settings(store, record), next(iter(record.artifacts("train")), None)
    for checkpoint in settings.architecture.checkpoints:
        check_unchanged(checkpoint)
    weights, seed = store.open(training) if training else None, training_seed(store, training)
    explainer = trained_model(settings.architecture, weights, seed, keep_vision_tower=True)
    shots = _shots(store, record, settings)
    return Pipeline(
        explainer, settings.architecture, settings.prompt, settings.generation, settings.system_prompt, shots, seed
    )
