from contextlib import ExitStack

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pydantic import ValidationError

from idiomgrid.data.records import Dataset, Idiom
from idiomgrid.data.stored import save
from idiomgrid.errors import StepError
from idiomgrid.judges import prompts
from idiomgrid.spec.base import Settings
from idiomgrid.spec.judges import Judges
from idiomgrid.store.artifacts import Store
from idiomgrid.store.steps import Step, carry_out
from idiomgrid.tasks.judging import verdict_step
from tests.judges.scripted import completion, endpoint_judges, faithful, judged_text, scripted_endpoint, serving

DATA = Step("data", "data", "", Settings())


class Bench:
    """A store, and a judge that records what it is asked and fails on the texts in `baffling`."""

    def __init__(self, folder, stack):
        self.store, self.asked, self.baffling, self.starts = Store(folder), [], set(), 0
        self.base_url = stack.enter_context(scripted_endpoint(self._reply))
        self.judges = endpoint_judges(self.base_url)
        self.url = stack.enter_context(serving(self.judges))
        idioms = [
            Idiom(id=s, language="en", idiom="x", literal="y", meaning="Fear", split=s) for s in ("train", "test")
        ]
        with self.store.create(DATA.key, {}) as draft:
            save(Dataset(idioms), draft.folder)

    def _reply(self, body):
        self.asked.append(judged_text(body))
        return completion("Hmm") if judged_text(body) in self.baffling else faithful(body)

    def _start(self):
        self.starts += 1
        return self.url

    def judge(self, texts, which="tone", judges=None):
        predictions = texts and Step("predict", repr(texts), "", Settings())
        if predictions:
            with self.store.create(predictions.key, {}) as draft:
                table = pa.table({"id": [str(n) for n in range(len(texts))], "prediction": texts})
                pq.write_table(table, draft.folder / "predictions.parquet")
        self.step = verdict_step(judges or self.judges, which, DATA, predictions, "test")
        carry_out(self.step, self.store, self._start)
        return pq.read_table(self.store.open(self.step.key) / "verdicts.parquet").to_pylist()


@pytest.fixture
def bench(tmp_path):
    with ExitStack() as stack:
        yield Bench(tmp_path, stack)


def test_each_text_is_judged_once_and_judges_start_only_when_needed(bench):
    first = bench.judge(["Fear", "Humor", "Fear"])
    second = bench.judge(["Humor", " \n"])
    assert [row["tones"] for row in first + second] == [["Fear"], ["Humor"], ["Fear"], ["Humor"], []]
    assert (sorted(bench.asked), bench.starts) == (["Fear", "Humor"], 1)
    assert bench.store.has(bench.step.key)


def test_calibration_judges_the_gold_descriptions_of_the_split(bench):
    assert [(row["id"], row["tones"]) for row in bench.judge(None)] == [("test", ["Fear"])]
    assert bench.asked == ["Literally: y. Meaning: Fear"]


def test_a_failure_stays_missing_and_the_next_run_asks_only_for_it(bench):
    bench.baffling = {"c | d"}
    good, bad = bench.judge(["a | b", "c | d"], "iv")
    assert (good["meaning"], bad["literal"], bad["meaning"]) == ("b", None, None)
    assert "Hmm" in bad["raw"] and bad["error"] and not bench.store.has(bench.step.key)
    bench.baffling, bench.asked = set(), []
    assert [row["meaning"] for row in bench.judge(["a | b", "c | d"], "iv")] == ["b", "d"]
    assert bench.asked == ["c | d"] and bench.store.has(bench.step.key)


def test_an_overlong_text_fails_alone(bench):
    assert [row["tones"] for row in bench.judge(["x" * 20_001, "Fear"])] == [None, ["Fear"]]


def test_a_damaged_batch_of_the_cache_is_judged_again(bench, tmp_path):
    bench.judge(["Fear"])
    [batch] = tmp_path.glob("verdicts/*/*.json")
    batch.write_bytes(batch.read_bytes()[:-5])
    assert bench.judge(["Fear", ""])[0]["tones"] == ["Fear"]
    assert bench.asked == ["Fear", "Fear"]


def test_a_running_service_is_used_only_if_its_judge_is_the_one_named(bench):
    bench.judge(["Fear"], judges=bench.judges.model_copy(update={"url": bench.url}))
    other = endpoint_judges(bench.base_url, temperature=0.1).model_copy(update={"url": bench.url})
    with pytest.raises(StepError, match=r"temperature:0.6.*temperature:0.1"):
        bench.judge(["Fear"], judges=other)
    assert (bench.asked, bench.starts) == (["Fear"], 0)


def identity(iv=None, **tone):
    judges = Judges(tone={"engine": "vllm", **tone}, iv=iv or {})
    return verdict_step(judges, "tone", DATA, None, "test").key, prompts.signature("tone", judges.tone)


@pytest.mark.parametrize(
    "change",
    [
        {"model": "other/model"},
        {"model": {"id": "deepseek-ai/DeepSeek-R1-Distill-Qwen-14B", "revision": "abc"}},
        {"prompt": "Which tones?"},
        {"temperature": 0},
        {"max_tokens": 9},
        {"reasoning_parser": None},
        {"arguments": ["--quantization=fp8"]},
    ],
)
def test_what_can_change_a_verdict_changes_address_and_signature(change):
    assert not set(identity(**change)) & set(identity())


def test_built_in_prompts_are_hashed_and_resources_are_not(monkeypatch):
    before = identity()
    assert identity(iv={"engine": "vllm"}, replicas=2, max_replicas=4, tensor_parallel=2, retries=9) == before
    monkeypatch.setitem(prompts.INSTRUCTIONS, "tone", "Reworded.")
    assert not set(identity()) & set(before)


@pytest.mark.parametrize(
    "change", [{"base_url": "http://me:pw@127.0.0.1/v1"}, {"api_key_env": "sk-abc123"}, {"api_key": "sk-abc123"}]
)
def test_secrets_cannot_be_settings(change):
    with pytest.raises(ValidationError):
        endpoint_judges(**{"base_url": "http://127.0.0.1/v1", **change})
