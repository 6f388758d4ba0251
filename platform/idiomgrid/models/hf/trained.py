"""A finished cell, back from the store."""

import torch

from idiomgrid.api.tasks.prompts import Prompts, seeded_order, used_fields
from idiomgrid.api.tasks.settings import Prompting
from idiomgrid.data.splits import partitions
from idiomgrid.errors import InputError
from idiomgrid.models.export import Pipeline, Shot
from idiomgrid.models.hf.building import build_model
from idiomgrid.models.hf.generative_model import GenerativeModel
from idiomgrid.spec.generative import Architecture, Generation
from idiomgrid.store.artifacts import Store
from idiomgrid.store.cells import CellRecord
from idiomgrid.store.records import StoredData
from idiomgrid.store.steps import stored_meta
from idiomgrid.training.weights import load_weights


def _training_seed(store: Store, training: str | None) -> int:
    return stored_meta(store, training)["settings"]["seed"] if training else 0


def trained_network(
    architecture: Architecture, store: Store, training: str | None, *, keep_vision_tower: bool
) -> GenerativeModel:
    """`training` is the key of the train step, if there is one."""
    # As in training, since a method may draw values that are neither trained nor stored.
    torch.manual_seed(_training_seed(store, training))
    network = build_model(architecture, keep_vision_tower=keep_vision_tower, store=store)
    if training:
        load_weights(network, store.open(training))
    return network


def _shots(store: Store, record: CellRecord, settings: Prompting) -> tuple[Shot, ...]:
    if settings.shots is None:
        return ()
    if any("train data" in recipe["inputs"] for recipe in record.recipes.values()):
        raise InputError("a cell whose shots come from data.train cannot be loaded; run it on that set itself")
    data, *columns = map(store.open, record.artifacts("data"))
    reads_columns = set(used_fields(settings.prompt)) - {"text", *settings.record_type.model_fields}
    records = StoredData(data, settings.record_type, columns[0] if reads_columns else None).records
    prompts, train = Prompts(settings, ()), partitions(records, "test")[0].train
    chosen = seeded_order(train, settings.shots.seed)[: settings.shots.count]
    return tuple(
        Shot(idiom=shot.text, prompt=prompts.text(shot), separator="", answer=prompts.target(shot)) for shot in chosen
    )


def load_cell(store: Store, record: CellRecord) -> Pipeline:
    stored, name = stored_meta(store, record.artifacts("predict")[0])["settings"], f"{record.model} {record.variant}"
    if "prompt" not in stored or "architecture" not in stored:
        raise InputError(f"{name} has no language model of its own to load")
    if stored.get("fold") is not None:
        raise InputError(f"{name} is cross-validated, so it has a model for each fold; run it without cross-validation")
    if stored.get("answering"):
        raise InputError(f"{name} answers through its method's own code, which only a run of its benchmark calls")
    settings = Prompting(**{key: value for key, value in stored.items() if key in Prompting.model_fields})
    architecture, training = Architecture(**stored["architecture"]), next(iter(record.artifacts("train")), None)
    return Pipeline(
        trained_network(architecture, store, training, keep_vision_tower=True),
        architecture,
        settings.prompt,
        Generation(**stored.get("generation") or {}),
        settings.system_prompt,
        _shots(store, record, settings),
        _training_seed(store, training),
    )
