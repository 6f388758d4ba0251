"""Stores of scored cells, made through the real artifact code from chosen per-item scores."""

import json

import numpy as np
from PIL import Image

from idiomgrid.metrics.stored import write_scores
from idiomgrid.spec.base import digest
from idiomgrid.store.cells import CellRecord, save_cell

IDIOMS = {"hi": "नौ दो ग्यारह होना", "bn": "অরণ্যে রোদন", "th": "จับปลาสองมือ"}
COLOURS = ("red", "green", "blue", "yellow", "black")
DATA = "data-0"


def start_cell(store, variant="finetune", seed=0, **fields):
    names = {"benchmark": "demo", "task": "explain", "model": "tiny", "variant": variant, "seed": seed}
    fields = names | {"settings": {"lora.rank": 16}, "revisions": {"org/tiny": "abc"}, "data_hash": "d" * 24} | fields
    name = digest(fields)
    steps = {DATA: "data"} | {f"{kind}-{name}": kind for kind in ("train", "predict", "score")}
    record = CellRecord(id=name, **{"steps": steps} | fields)
    store.initialise()
    save_cell(store, record)
    return record


def finish_cell(store, record, scores, *, items=None, signature="v1", partial=False, **options):
    """`scores` maps a key to one value for each item: a number, None, or ready statistics."""
    if not store.has(DATA):
        with store.create(DATA, {}) as draft:
            (draft.folder / "pictures").mkdir()
            for colour in COLOURS:
                Image.new("RGB", (600, 400), colour).save(draft.folder / "pictures" / colour, "PNG")
    with store.create(record.artifacts("train")[0], {}) as draft:
        (draft.folder / "curve.json").write_text(json.dumps(curve(6)))
        draft.meta.update(seconds=60, gpu_hours=0.5, peak_memory_bytes=3e9, trainable_parameters=1234)
    with store.create(record.artifacts("predict")[0], {}) as draft:
        draft.meta.update(seconds=5, gpu_hours=0.25, peak_memory_bytes=1e9, diagnostics={"empty_share": 0.0})
        if record.variant.startswith("hybrid"):
            draft.meta["routing"] = {name: {"expert_use": [0.4, 0.3, 0.2, 0.1], "gate_entropy": 1.2} for name in IDIOMS}
    statistics = {key: [[value] if np.isscalar(value) else value for value in column] for key, column in scores.items()}
    items = items or make_items(len(next(iter(statistics.values()))), f"{record.variant} says")
    with store.create(record.score, {}) as draft:
        draft.partial = partial
        write_scores(draft, items, statistics, dict.fromkeys(scores, signature), {}, **{"split": "test"} | options)
    return record


def add_cell(store, variant, scores, seed=0, *, fields=None, **options):
    return finish_cell(store, start_cell(store, variant, seed, **fields or {}), scores, **options)


def make_items(count, prediction="an answer"):
    languages = [list(IDIOMS)[number % 3] for number in range(count)]
    return [
        {
            "id": f"item{number:04}",
            "language": language,
            "text": IDIOMS[language],
            "gold": f"gold {number}",
            "prediction": f"{prediction} {number}",
            "pictures": [COLOURS[number % 5]],
            "tones": ["Fear", "Humor"][: number % 3],
            "verdict": "Tones: Fear",
        }
        for number, language in enumerate(languages)
    ]


def curve(steps):
    return [{"step": step, "steps": 6, "epoch": step / 3, "loss": 3 / step} for step in range(1, steps + 1)]
