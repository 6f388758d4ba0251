"""Judges on a scripted endpoint, and their steps over texts that a test writes."""

from contextlib import contextmanager

import pyarrow as pa
import pyarrow.parquet as pq

from idiomgrid.builtin.explain.records import Idiom
from idiomgrid.data.records import Dataset
from idiomgrid.data.stored import save
from idiomgrid.engine.scoring.judging import verdict_step
from idiomgrid.judges.engines import load_engine
from idiomgrid.judges.server import bound_socket, running
from idiomgrid.judges.service import Service
from idiomgrid.spec.base import Settings
from idiomgrid.spec.judges import Judges
from idiomgrid.spec.scoring import Scoring
from idiomgrid.store.steps import Step

LOCAL_JUDGE = """
import os
from idiomgrid import Judge, LocalJudge, Settings, judge

class Splitter(LocalJudge):
    engine: str = "splitter"

    def load(self):
        return str.split

@judge("length")
class Length(Judge):
    engine, local, defaults = "splitter", Splitter, {"splitter": {"model": "none"}}

    class Answer(Settings):
        words: int

    def read(self, model, settings, cases):
        return [{"words": len(model(text)), "raw": str(os.getpid())} for (text,) in cases]
"""

ROLES = ("tone", "iv", "meaning")


def endpoint_judges(base_url, roles=("tone", "iv"), **changes):
    judge = {"engine": "openai", "base_url": base_url, "model": "scripted", "samples": 1, "retries": 0, **changes}
    return Judges(**dict.fromkeys(roles, judge), requests={"retries": 0}).only(*roles)


@contextmanager
def serving(judges, scoring=None, token=None):
    """The judge service without Ray."""
    engines = {role: load_engine(role, judge) for role, judge in judges.by_role.items()}
    app = Service(judges, scoring or Scoring(), engines, lambda: True).app(token)
    with bound_socket("127.0.0.1", 0) as listener, running(app, listener) as url:
        yield url


def judge_step(store, judges, role, predictions, idioms=None):
    """Without idioms, each prediction is of one that means "Fear". Without predictions, the gold is judged."""
    idioms = idioms or [idiom(n) for n in range(len(predictions))]
    data = Step("data", repr(idioms), "", Settings(), record_type=Idiom)
    with store.create(data.key, {}) as draft:
        save(Dataset(idioms), draft.folder)
    predict = predictions and Step("predict", repr(predictions), "", Settings())
    if predict:
        with store.create(predict.key, {}) as draft:
            table = pa.table({"id": [each.id for each in idioms], "prediction": predictions})
            pq.write_table(table, draft.folder / "predictions.parquet")
    return verdict_step(judges, role, data, predict, "test", "explain")


def idiom(number, **fields):
    return Idiom(**{"id": str(number), "language": "en", "idiom": "x", "meaning": "Fear", "split": "test"} | fields)


def read_verdicts(store, step):
    return pq.read_table(store.open(step.key) / "verdicts.parquet").to_pylist()
