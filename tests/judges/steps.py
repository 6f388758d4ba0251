"""Judge steps over texts that a test writes."""

import pyarrow as pa
import pyarrow.parquet as pq

from idiomgrid.builtin.explain.records import Idiom
from idiomgrid.data.records import Dataset
from idiomgrid.data.stored import save
from idiomgrid.spec.base import Settings
from idiomgrid.store.steps import Step
from idiomgrid.tasks.judging import verdict_step


def judge_step(store, judges, role, predictions, idioms=None):
    """Without idioms, each prediction is of one that means "Fear". Without predictions, the gold is judged."""
    idioms = idioms or [idiom(n) for n in range(len(predictions))]
    data = Step("data", repr(idioms), "", Settings())
    with store.create(data.key, {}) as draft:
        save(Dataset(idioms), draft.folder)
    predict = predictions and Step("predict", repr(predictions), "", Settings())
    if predict:
        with store.create(predict.key, {}) as draft:
            table = pa.table({"id": [each.id for each in idioms], "prediction": predictions})
            pq.write_table(table, draft.folder / "predictions.parquet")
    return verdict_step(judges, role, data, predict, "test")


def idiom(number, **fields):
    return Idiom(**{"id": str(number), "language": "en", "idiom": "x", "meaning": "Fear", "split": "test"} | fields)


def read_verdicts(store, step):
    return pq.read_table(store.open(step.key) / "verdicts.parquet").to_pylist()
