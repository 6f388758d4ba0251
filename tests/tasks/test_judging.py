import hashlib
import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from idiomgrid.api.judge import signature
from idiomgrid.cli import main
from idiomgrid.engine.scoring.judging import Pool, in_process, run_judge_steps
from idiomgrid.errors import StepError
from idiomgrid.spec.base import digest
from idiomgrid.store import cache
from idiomgrid.store.artifacts import Store
from idiomgrid.store.files import Files
from idiomgrid.store.steps import run_step
from tests import grids
from tests.judges.scripted import completion, faithful, judged_text, scripted_endpoint
from tests.judges.steps import ROLES, endpoint_judges, idiom, judge_step, read_verdicts, serving


class Bench:
    """A store, and a judge that records what it is asked and fails on the texts in `baffling`."""

    def __init__(self, folder, stack):
        self.store, self.asked, self.baffling, self.refusal = Store(folder), [], [], completion("Hmm")
        self.base_url = stack.enter_context(scripted_endpoint(self._reply))
        self.judges = endpoint_judges(self.base_url, ROLES)

    def _reply(self, body):
        self.asked.append(judged_text(body))
        return self.refusal if judged_text(body) in self.baffling else faithful(body)

    def judge(self, texts, which="tone", judges=None, idioms=None):
        self.step = judge_step(self.store, judges or self.judges, which, texts, idioms)
        run_step(self.step, self.store)
        return read_verdicts(self.store, self.step)

    def run(self, *cells, judges=None):
        """Gives each cell's failure, and how many of its verdicts are missing."""
        steps = [judge_step(self.store, judges or self.judges, "tone", texts) for texts in cells]
        failures = dict(run_judge_steps(steps, self.store))
        return [(failures[step], sum(bool(row["error"]) for row in read_verdicts(self.store, step))) for step in steps]

    def pooled(self, cells):
        pool = Pool(self.judges.only("tone"), self.store)
        for texts in cells:
            pool.add(judge_step(self.store, self.judges, "tone", texts))
        pool.look_up()
        in_process([pool], {})
        return pool


@pytest.fixture
def bench(tmp_path):
    with ExitStack() as stack:
        yield Bench(tmp_path, stack)


@pytest.fixture
def cache_requests(monkeypatch):
    counts = Counter()

    def counted(name, method):
        def call(files, path, *arguments):
            counts[name] += path.startswith("verdicts/")
            return method(files, path, *arguments)

        return call

    for name in ("read", "write", "sizes", "names", "remove"):
        monkeypatch.setattr(Files, name, counted(name, getattr(Files, name)))
    return counts


def test_each_text_is_judged_once(bench):
    first = bench.judge(["Fear", "Humor", "Fear"])
    second = bench.judge(["Humor", " \n"])
    assert [row["tones"] for row in first + second] == [["Fear"], ["Humor"], ["Fear"], ["Humor"], []]
    assert sorted(bench.asked) == ["Fear", "Humor"] and bench.store.has(bench.step.key)


def test_calibration_judges_the_gold_descriptions_of_the_split(bench):
    idioms = [idiom(split, literal="y", split=split) for split in ("train", "test")]
    assert [(row["id"], row["tones"]) for row in bench.judge(None, idioms=idioms)] == [("test", ["Fear"])]
    assert bench.asked == ["Literally: y. Meaning: Fear"]


def test_a_failure_stays_missing_and_the_next_run_asks_only_for_it(bench):
    bench.baffling = ["c | d"]
    good, bad = bench.judge(["a | b", "c | d"], "iv")
    assert (good["meaning"], bad["literal"], bad["meaning"]) == ("b", None, None)
    assert "Hmm" in bad["raw"] and bad["error"] and not bench.store.has(bench.step.key)
    bench.baffling, bench.asked = [], []
    assert [row["meaning"] for row in bench.judge(["a | b", "c | d"], "iv")] == ["b", "d"]
    assert bench.asked == ["c | d"] and bench.store.has(bench.step.key)


@pytest.mark.slow
@pytest.mark.parametrize("through_service", [False, True])
@pytest.mark.parametrize(
    "refusal", [completion("Hmm"), completion(None, refusal="No."), (400, {"error": "Not that text."}, {})]
)
def test_a_judge_that_always_refuses_a_third_of_the_texts_goes_on_to_judge_a_new_model(bench, refusal, through_service):
    old, new = ([f"{model} {n}" for n in range(141)] for model in ("old", "new"))
    bench.baffling, bench.refusal = old[::3] + new[::3], refusal
    with serving(bench.judges) as url:
        judges = bench.judges.model_copy(update={"url": url if through_service else None})
        assert bench.run(old, judges=judges) == [(None, 47)]
        bench.asked = []
        assert bench.run(old, new, judges=judges) == [(None, 47), (None, 47)]
        assert sorted(bench.asked) == sorted(old[::3] + new)
        assert bench.run(old[::3], judges=judges) == [(None, 47)]


@pytest.mark.parametrize("through_service", [False, True])
@pytest.mark.parametrize("status", [500, 503, 401])
def test_a_judge_that_dies_fails_its_step_and_keeps_its_verdicts(bench, status, through_service):
    texts = [f"text {n}" for n in range(12)]
    bench.baffling, bench.refusal = texts[8:], (status, {"error": "gone"}, {})
    with serving(bench.judges) as url:
        judges = bench.judges.model_copy(update={"url": url if through_service else None})
        whole, (failure, missing) = bench.run(texts[:8], texts, judges=judges)
    assert (whole, missing) == ((None, 0), 4)
    assert isinstance(failure, StepError) and f"no verdict on 4 of 12 texts: HTTP {status}" in str(failure)


@pytest.mark.slow
@pytest.mark.parametrize(("refusal", "status"), [(completion("Hmm"), 0), ((503, {}, {}), 1)])
def test_a_run_exits_with_1_if_its_judge_dies_and_writes_the_other_scores(bench, tmp_path, capsys, refusal, status):
    bench.baffling, bench.refusal = ["Literally: an eye. Meaning: to see ahead"], refusal
    with scripted_endpoint(lambda body: completion("Fear")) as writer:
        settings = {
            "data": {
                "path": str(grids.corpus(tmp_path / "data", 6)),
                "split": {"train": 0, "validation": 0, "test": 1},
            },
            "models": [{"id": "writer", "base_url": writer}],
            "variants": ["zero_shot"],
            "scoring": {"metrics": ["chrf", "idio_tone"], "baselines": "none"},
            "judges": bench.judges.model_dump(mode="json"),
        }
        (file := tmp_path / "judged.yaml").write_text(json.dumps(settings))
        assert main(["run", str(file), "--out", str(tmp_path / "store")]) == status
    printed = capsys.readouterr()
    assert "chrF" in printed.out and ("tone judge gave no verdict on 1 of 4 texts" in printed.err) == bool(status)


def test_two_jobs_on_one_store_pay_for_a_verdict_once(bench):
    texts = [f"text {n}" for n in range(40)]
    steps = [judge_step(bench.store, bench.judges, "tone", each) for each in (texts, texts[::-1])]
    with ThreadPoolExecutor() as jobs:
        list(jobs.map(lambda step: run_step(step, bench.store), steps))
    assert sorted(bench.asked) == sorted(texts) and all(bench.store.has(step.key) for step in steps)


def test_a_long_outage_ends_the_asking(bench):
    bench.baffling, bench.refusal = [f"text {n}" for n in range(200)], (503, {}, {})
    [(failure, missing)] = bench.run(bench.baffling)
    assert isinstance(failure, StepError) and missing == 200 and len(bench.asked) < 64


def test_a_judge_that_has_never_given_a_verdict_fails(bench):
    bench.baffling = ["a", "b"]
    [(failure, _)] = bench.run(["a", "b", ""])
    assert "no verdict on 2 of 2 texts: the answer does not fit the schema" in str(failure)


def test_a_refused_or_missing_answer_is_an_empty_one(bench):
    verdicts = [bench.judge(["", None], role) for role in ROLES]
    nothing = [
        {"tones": []},
        {"literal": "", "meaning": ""},
        {"same": False, "score": 0, "mentioned": False, "reason": "it is empty"},
    ]
    assert verdicts == [[{"id": id_, "raw": "", "error": None, **fields} for id_ in "01"] for fields in nothing]
    assert not bench.asked


def test_a_meaning_is_the_same_if_any_gold_one_is_and_unknown_if_the_verdict_fails(bench):
    predictions = ["is late", "is calm", "so shy", "so bold", ""]
    bench.baffling = [{"answer": "so bold", "reference": "late\nshy", "idiom": "x"}]
    idioms = [idiom(n, meaning="late", other_meanings=("shy",)) for n in range(5)]
    rows = bench.judge(predictions, "meaning", idioms=idioms)
    assert [(row["same"], row["score"]) for row in rows] == [(1, 1), (0, 0), (1, 1), (None, None), (0, 0)]


def test_a_verdict_on_meaning_holds_only_for_its_own_gold(bench):
    assert [bench.judge(["late"], "meaning", idioms=[idiom(0, meaning=m)])[0]["same"] for m in ("late", "shy")] == [
        1,
        0,
    ]


def test_an_overlong_text_fails_alone(bench):
    assert [row["tones"] for row in bench.judge(["x" * 20_001, "Fear"])] == [None, ["Fear"]]


def test_a_damaged_batch_of_the_cache_is_judged_again(bench, tmp_path):
    bench.judge(["Fear"])
    [batch] = tmp_path.glob("verdicts/*/*.json")
    batch.write_bytes(batch.read_bytes()[:-5])
    assert bench.judge(["Fear", ""])[0]["tones"] == ["Fear"]
    assert bench.asked == ["Fear", "Fear"]


def write_as_first_released(bench, texts):
    folder = f"verdicts/tone-{digest(signature('tone', bench.judges.tone))}"
    for text in texts:
        entry = {hashlib.sha256(text.encode()).hexdigest(): {"raw": text, "error": None, "tones": ["Humor"]}}
        bench.store.files.write(f"{folder}/{digest(text)}.json", json.dumps(entry).encode())


def test_many_small_files_still_count_and_are_read_only_once(bench, cache_requests):
    texts = [f"text {n}" for n in range(40)]
    write_as_first_released(bench, texts)
    assert [row["raw"] for row in bench.judge(texts[:3])] == texts[:3]
    assert [row["raw"] for row in bench.judge(texts)] == texts
    assert (bench.asked, cache_requests["read"]) == ([], 40 + 1)


def test_a_verdict_is_found_though_another_job_merges_its_file_away(bench, monkeypatch):
    texts = [f"text {n}" for n in range(cache.MOST_SMALL_FILES + 1)]
    write_as_first_released(bench, texts)
    sizes = Files.sizes

    def overtaken(files, folder):
        listed = sizes(files, folder)
        if folder.startswith("verdicts/"):
            monkeypatch.undo()
            bench.pooled([texts[:1]])
        return listed

    monkeypatch.setattr(Files, "sizes", overtaken)
    assert [row["raw"] for row in bench.judge(texts)] == texts and not bench.asked


@pytest.mark.slow
@pytest.mark.parametrize("runs", [1, 30])
def test_store_requests_grow_with_the_work_in_one_run_or_in_many(bench, cache_requests, runs):
    cells = [[f"{cell} {n}" for n in range(4)] for cell in range(30)]
    for run in range(runs):
        bench.pooled(cells[run::runs])
    assert len(bench.asked) == 120
    # Reading every earlier file for each cell takes 4 * 30 * 29 / 2 = 1,740 reads, if each file holds one verdict.
    assert cache_requests["read"] == 0 if runs == 1 else cache_requests["read"] <= 30 * (cache.MOST_SMALL_FILES + 4)
    assert cache_requests["write"] <= 120 + runs and cache_requests["sizes"] == runs


def test_cells_share_a_text_and_its_cost(bench):
    bench.judge(["known"])
    pool = bench.pooled([["a", "b", "shared", "known"], ["shared", "shared", ""], ["known", "known"]])
    pool.cost = {"gpu_hours": 6.0}
    for step in pool.steps:
        run_step(step, bench.store, pool)
    assert sorted(bench.asked) == ["a", "b", "known", "shared"]
    assert [bench.store.manifest(step.key).meta["gpu_hours"] for step in pool.steps] == pytest.approx([5, 1, 0])


def test_a_running_service_is_used_only_if_its_judge_is_the_one_named(bench):
    with serving(bench.judges) as url:
        assert bench.judge(["Fear"], "meaning", bench.judges.model_copy(update={"url": url}))[0]["same"]
        other = endpoint_judges(bench.base_url, temperature=0.1).model_copy(update={"url": url})
        with pytest.raises(StepError, match=r"temperature:0.6.*temperature:0.1"):
            bench.judge(["Fear"], judges=other)
    assert len(bench.asked) == 1
