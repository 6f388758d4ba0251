"""Plans and runs a score step in this process, on given predictions and verdicts."""

from dataclasses import replace

import pyarrow as pa
import pyarrow.parquet as pq

from idiomgrid.api.metrics.answers import Answers
from idiomgrid.builtin.explain.records import Idiom
from idiomgrid.data.records import Dataset
from idiomgrid.data.stored import content_digest, save, save_columns
from idiomgrid.engine.plan import plan_cell
from idiomgrid.engine.scoring.steps import score_step
from idiomgrid.spec.base import Settings
from idiomgrid.spec.benchmark import Benchmark, Cell
from idiomgrid.store.steps import Step, run_step


def answers_to(golds, predictions):
    """A gold is a text, or a list of references."""
    meanings = [[gold] if isinstance(gold, str) else gold for gold in golds]
    records = [
        Idiom(id=str(place), language="en", idiom=f"idiom {place}", meaning=first, other_meanings=others)
        for place, (first, *others) in enumerate(meanings)
    ]
    return Answers(records, []).saying(predictions)


def plan(records, predictions="some", *, pictures=None, unavailable=None, **settings):
    """`predictions` only tells one system's step from another's."""
    benchmark = Benchmark(name="demo", models=["org/model"], variants=["finetune"], **settings)
    cell = replace(Cell(benchmark, benchmark.models[0], "finetune", 0), unavailable=unavailable or {})
    dataset = Dataset(records, pictures or {})
    data = Step("data", content_digest(dataset), "", Settings(), record_type=type(dataset.records[0]))
    made = Step("predict", repr(predictions), "", Settings())
    return score_step(cell, data, dataset, made, plan=plan_cell(cell, data, dataset))


def run(store, records, predictions, *, judge=None, pictures=None, **settings):
    """Gives the score step. `predictions` are rows or texts by id, and `judge(role, text)` a verdict's fields.

    Without a judge, its steps are left undone, as after a failure.
    """
    last, dataset = plan(records, predictions, pictures=pictures, **settings), Dataset(records, pictures or {})
    for step in last.chain():
        if store.has(step.key) or (step.kind == "judge" and not judge):
            continue
        if step.kind in ("encode", "score"):
            run_step(step, store)
            continue
        with store.create(step.key, step.recipe) as draft:
            if step.kind == "data":
                (save_columns if step.inputs else save)(dataset, draft.folder)
            elif step.kind == "predict":
                rows = {id_: row if isinstance(row, dict) else {"prediction": row} for id_, row in predictions.items()}
                _write(rows, draft.folder / "predictions.parquet")
            else:
                texts = {record.id: record.description for record in records}
                if "predictions" in step.inputs:
                    rows = pq.read_table(store.open(step.inputs["predictions"].key) / "predictions.parquet")
                    texts = {row["id"]: row["prediction"] for row in rows.to_pylist()}
                verdicts = {id_: {"error": None} | judge(step.settings.which, text) for id_, text in texts.items()}
                _write(verdicts, draft.folder / "verdicts.parquet")
                draft.meta["signature"] = f"the {step.settings.which} judge"
    return last


def _write(rows, file):
    """Backwards, since nothing may rely on the order."""
    pq.write_table(pa.Table.from_pylist([{"id": id_, **row} for id_, row in reversed(rows.items())]), file)


def idiom(name, **fields):
    given = {"meaning": "to tell a secret", "split": "test", "idiom": f"मुहावरा {name}"} | fields
    return Idiom(id=name, language="hi", **given)


def full(name, **fields):
    return idiom(name, **{"literal": "to spill the beans", "tones": ("Fear",), "image": "red"} | fields)


CORPUS = [
    idiom("a", idiom="hit the sack", meaning="to go to bed", split="train"),
    idiom("b", idiom="break the ice", meaning="to go first", split="train"),
    idiom("c", idiom="old flame", meaning="a past lover to bed", split="train"),
    idiom("d", idiom="hit the hay", meaning="to go to sleep", columns={"level": "easy"}),
    idiom("e", idiom="new flame", meaning="a new lover"),
]
ANSWERS = {"d": {"prediction": "to go", "cut_off": True}, "e": {"prediction": "a new lover", "cut_off": False}}
