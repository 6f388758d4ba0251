"""Stores of scored cells, made through the real artifact code from chosen per-item scores."""

import json

import numpy as np
from PIL import Image

from idiomgrid.api.metrics.base import Baseline, Description
from idiomgrid.api.metrics.registry import METRICS
from idiomgrid.engine.scoring.stored import write_scores
from idiomgrid.spec.base import digest
from idiomgrid.store.cells import CellRecord, DataDescription, save_cell

IDIOMS = {"hi": "नौ दो ग्यारह होना", "bn": "অরণ্যে রোদন", "th": "จับปลาสองมือ"}
COLOURS = ("red", "green", "blue", "yellow", "black")
DATA = "data-0"
READ_THE_INPUT = ("echo", "nearest")
OWN_METRICS = {
    "gap": Description("Gap", meaning="Words too many or too few.", range=(0, None), higher_is_better=False),
    "solved": Description("Solved", meaning="The share of right answers."),
    "other": Description("Other", meaning="The share of items whose meaning beats a decoy."),
}
"""In no registry, like those of a plug-in that is not loaded."""


def start_cell(store, variant="finetune", seed=0, *, scoring="", version=1, **fields):
    """As in a real cell, `zero_shot` has no training, and so its predictions are the same for every seed.

    Cells that differ in `scoring` alone share their predictions.
    """
    names = {"benchmark": "demo", "task": "explain", "model": "tiny", "variant": variant, "seed": seed}
    fields = names | {"settings": {}, "revisions": {"org/tiny": "abc"}, "data_hash": "d" * 24} | fields
    settings = {"backbone.revision": "abc", "prompt": "Explain"} | fields["settings"]
    of_training = {name: value for name, value in settings.items() if name.startswith(("lora.", "training."))}
    made = {"predict": ("predictions", 1, {name: settings[name] for name in settings.keys() - of_training.keys()})}
    if variant != "zero_shot":
        made = {"train": ("training", version, {"lora.rank": 16, "seed": seed} | of_training)} | made
    name = digest([made, variant, fields["model"], fields["data_hash"], fields["benchmark"]])
    recipes = {
        f"{kind}-{name}": dict(zip(("name", "version", "settings"), recipe, strict=True))
        for kind, recipe in made.items()
    }
    steps = {DATA: "data"} | {key: key.partition("-")[0] for key in recipes} | {f"score-{name}{scoring}": "score"}
    fields = {"steps": steps, "recipes": recipes} | fields
    record = CellRecord(id=digest([fields, scoring]), **fields)
    store.initialise()
    save_cell(store, record)
    return record


def finish_cell(store, record, scores, *, items=None, signature="v1", partial=False, baselines=None, **options):
    """`scores` maps a key to one value for each item: a number, None, or ready statistics.

    `baselines` maps a name to such scores, and `signature` may be one for each key.
    """
    if not store.has(DATA):
        with store.create(DATA, {}) as draft:
            (draft.folder / "pictures").mkdir()
            for colour in COLOURS:
                Image.new("RGB", (600, 400), colour).save(draft.folder / "pictures" / colour, "PNG")
    for key in record.artifacts("train"):
        with store.create(key, {}) as draft:
            (draft.folder / "curve.json").write_text(json.dumps(curve(6)))
            draft.meta.update(seconds=60, gpu_hours=0.5, peak_memory_bytes=3e9, trainable_parameters=1234)
    with store.create(record.artifacts("predict")[0], {}) as draft:
        draft.meta.update(seconds=5, gpu_hours=0.25, peak_memory_bytes=1e9, diagnostics={"empty_share": 0.0})
        if record.variant.startswith("hybrid"):
            draft.meta["routing"] = {name: {"expert_use": [0.4, 0.3, 0.2, 0.1], "gate_entropy": 1.2} for name in IDIOMS}
    statistics = {key: _statistics(column) for key, column in scores.items()}
    items = items or make_items(len(next(iter(statistics.values()))), f"{record.variant} says")
    by_metric = {key: {} for key in scores}
    for name, columns in (baselines or {}).items():
        for key, column in columns.items():
            by_metric[key][name] = Baseline(f"What {name} answers.", name not in READ_THE_INPUT, _statistics(column))
    options = {
        "split": "test",
        "descriptions": {key: OWN_METRICS.get(key) or METRICS[key].description for key in scores},
        "headline": next(iter(scores)),
    } | options
    signatures = {key: signature.get(key, "v1") if isinstance(signature, dict) else signature for key in scores}
    with store.create(record.score, {}) as draft:
        draft.partial = partial
        write_scores(draft, items, statistics, signatures, {}, baselines=by_metric, **options)
    return record


def _statistics(column):
    return [[float(value)] if np.isscalar(value) else value for value in column]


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


SETS = {
    "fig-qa": ("Fig-QA", "English text", "en", 1000),
    "impli": ("IMPLI", "English text", "en", 60),
    "mabl-hi": ("MABL", "other languages", "hi", 80),
    "mabl-sw": ("MABL", "other languages", "sw", 70),
    "columbus": ("COLUMBUS", "pictures", "en", 50),
}
SYSTEMS = {
    ("SmolVLM-500M-Instruct", "zero_shot"): 0.85,
    ("SmolVLM-256M-Instruct", "zero_shot"): 0.5,
    ("SmolVLM-256M-Instruct", "finetune"): 0.7,
    ("hosted", "zero_shot"): 0.9,
}
OPTIONS = ["it was slow", "it was quick"]


def add_suite(store, sets=SETS):
    """`finetune` has two seeds. `hosted` answers by letter and sees no pictures. `other` prefers the smaller model."""
    random = np.random.default_rng(0)
    for name, (title, group, language, count) in sets.items():
        about = {"title": title, "group": group, "languages": [language], "asks": f"What {title} asks.", "items": count}
        data = DataDescription(**about, **{"split": "dev", "sampled_from": 1094} if name == "fig-qa" else {})
        for (model, variant), share in SYSTEMS.items():
            for seed in range(1 + (variant == "finetune")) if (model, group) != ("hosted", "pictures") else ():
                right = {"solved": random.random(count) < share, "other": random.random(count) < 1.4 - share}
                items = [_question(name, language, number, right) for number in range(count)]
                for number, item in enumerate(items):
                    item["pictures"] = [COLOURS[number % 5]] * (group == "pictures" and "500M" not in model)
                fields = {"task": "choice", "benchmark": f"suite/{name}", "model": model, "data": data}
                options = {"signature": "letters" if model == "hosted" else "highest", "items": items}
                chance = {"chance": dict.fromkeys(right, [0.5] * count)}
                add_cell(store, variant, right, seed, fields=fields, baselines=chance, **options)


def _question(name, language, number, right):
    gold = number % 2
    picks = {f"prediction.{key}": OPTIONS[gold if values[number] else 1 - gold] for key, values in right.items()}
    item = {"id": f"{name}-{number:04}", "language": language, "text": f"{IDIOMS.get(language, 'A snail')} {number}"}
    fields = {"gold": OPTIONS[gold], "gold.options": OPTIONS, "gold.answer": gold}
    return item | fields | picks | {"prediction": picks["prediction.solved"]}
