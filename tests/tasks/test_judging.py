import hashlib
import json
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from pydantic import ValidationError

from idiomgrid.cli import main
from idiomgrid.errors import StepError
from idiomgrid.judges.base import signature
from idiomgrid.judges.engines import sharing_models
from idiomgrid.models.vllm import server_arguments
from idiomgrid.spec import judges as spec
from idiomgrid.spec.base import UNHASHED, Settings, digest
from idiomgrid.spec.judges import Judges
from idiomgrid.store import cache
from idiomgrid.store.artifacts import Store
from idiomgrid.store.files import Files
from idiomgrid.store.steps import Step, run_step
from idiomgrid.tasks.judging import Pool, in_process, needs_cluster, run_judge_steps, verdict_step
from tests import grids
from tests.judges.scripted import completion, faithful, judged_text, scripted_endpoint
from tests.judges.steps import endpoint_judges, idiom, judge_step, read_verdicts, serving

DATA = Step("data", "data", "", Settings())
ROLES = ("tone", "iv", "meaning")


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
    nothing = [{"tones": []}, {"literal": "", "meaning": ""}, {"same": False, "score": 0}]
    assert verdicts == [[{"id": id_, "raw": "", "error": None, **fields} for id_ in "01"] for fields in nothing]
    assert not bench.asked


def test_a_meaning_is_the_same_if_any_gold_one_is_and_unknown_if_a_failure_could_hide_that(bench):
    predictions = ["is late", "is calm", "so shy", "so bold", ""]
    bench.baffling = [{"answer": text, "reference": "late"} for text in ("so shy", "so bold")]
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


def test_prompts_and_schemas_are_those_of_f10e343(tmp_path):
    seen = []
    with scripted_endpoint(lambda body: seen.append(body) or faithful(body)) as base_url:
        judges, store = endpoint_judges(base_url, ROLES), Store(tmp_path)
        for role, text in zip(ROLES, ["a <b>", "a", "a"], strict=True):
            run_step(judge_step(store, judges, role, [text], [idiom(0, meaning="b")]), store)
    assert digest([[body["messages"], body["response_format"]] for body in seen]) == "7b53711976667d904c132da9"


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"tone": {"model": "my/nli", "threshold": 0.2}}, ("nli", "my/nli", 0.9)),
        ({"tone": {"model": "my/nli"}, "meaning": {"threshold": 0.3}}, ("nli", "my/nli", 0.3)),
        ({"tone": {"engine": "vllm"}, "iv": {"engine": "vllm", "model": "my/chat"}}, ("vllm", "my/chat", 64)),
        ({"tone": {"engine": "vllm", "model": "my/deepseek-r1"}}, ("vllm", "my/deepseek-r1", 4096)),
        (
            {"iv": {"engine": "vllm"}, "tone": {"model": "my/nli"}, "meaning": {"engine": "nli", "threshold": 1}},
            ("nli", "my/nli", 1),
        ),
        ({"tone": None}, None),
        ({"tone": {"engine": "openai", "base_url": "http://127.0.0.1/v1", "model": "paid"}}, None),
        ({"url": "http://127.0.0.1"}, None),
        ({"meaning": None}, None),
    ],
)
def test_the_meaning_judge_defaults_to_a_model_that_is_hosted_anyway(given, expected):
    judges = Judges(**given)
    judge = judges.meaning
    assert (judge and (judge.engine, judge.model.id, getattr(judge, "threshold", None) or judge.max_tokens)) == expected
    assert not judge or ["meaning"] not in map(list, sharing_models(judges.by_role))
    assert Judges.model_validate(judges.model_dump(mode="json")) == judges


@pytest.mark.parametrize(
    ("engine", "released"),
    [
        ({}, "4450a8d5680ffac98fd350b4"),
        ({"engine": "vllm"}, "09318f5be5d4a2e19d510836"),
        ({"engine": "openai", "base_url": "http://127.0.0.1/v1", "model": "m"}, "41f8aacd9a3318cc7b1c1cd8"),
    ],
)
def test_signatures_and_step_keys_are_those_of_f10e343(engine, released):
    judges = Judges(**dict.fromkeys(ROLES, engine))
    steps = {role: verdict_step(judges, role, DATA, None, "test", "explain") for role in ROLES}
    assert digest([[signature(role, judges.by_role[role]), step.key] for role, step in steps.items()]) == released


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        ({"tone": {"engine": "qa"}}, "no engine 'qa'"),
        ({"iv": {"threshold": 0.5}}, "iv.threshold"),
        ({"tone": {"engine": "vllm", "base_url": "http://127.0.0.1/v1"}}, "tone.base_url"),
        ({"tone": {"engine": "vllm", "max_model_len": 4096}}, "no room for a prompt"),
        ({"tone": "nli"}, "expected settings"),
        ({"tones": {}}, "tones"),
    ],
)
def test_a_setting_that_its_judge_cannot_obey_is_refused(written, cause):
    with pytest.raises(ValidationError, match=cause):
        Judges(**written)


def test_settings_that_only_replicas_obey_ask_for_a_cluster():
    placed = [
        {"tone": each} for each in ({"replicas": 2}, {"max_replicas": 2}, {"cpus": 1}, {"gpus": 1}, {"engine": "vllm"})
    ]
    assert all(needs_cluster(Judges(**written)) for written in [*placed, {"start_seconds": 5}])
    here = [Judges(), Judges(url="http://127.0.0.1", **placed[0]), endpoint_judges("http://127.0.0.1/v1")]
    assert not any(map(needs_cluster, here))


def test_requests_settings_hold_without_a_service(tmp_path):
    over, asked = threading.Event(), []
    with scripted_endpoint(lambda body: asked.append(body) or (over.wait() and faithful(body))) as base_url:
        judges = Judges(tone=endpoint_judges(base_url).tone, requests={"concurrency": 1, "timeout_seconds": 0.05})
        step = judge_step(store := Store(tmp_path), judges, "tone", [f"text {n}" for n in range(60)])
        run_step(step, store)
        over.set()
    errors = Counter(row["error"].partition(":")[0] for row in read_verdicts(store, step))
    # The outage ends the work at 32 failures, when the three other texts in flight are still to fail.
    assert errors["the tone judge is unavailable"] == 32 + 3
    assert "judges.requests.timeout_seconds (0.05)" in read_verdicts(store, step)[0]["error"]


PLACEMENT = {
    "replicas": 2,
    "max_replicas": 3,
    "cpus": 1,
    "tensor_parallel": 2,
    "gpus": 0.5,
    "max_model_len": 9999,
    "python": "elsewhere",
}
CALLING = {"concurrency": 1, "retries": 2, "timeout_seconds": 50, "api_key_env": "TEST_KEY"}
SERVICE = {"token_env": "TEST_KEY", "requests": {"concurrency": 1}, "start_seconds": 5}


def test_every_unhashed_setting_is_tried_below():
    types = (Judges, spec.ServiceRequests, *(each for role in ROLES for each in spec.JUDGES[role].engines.values()))
    unhashed = {name for each in types for name, field in each.model_fields.items() if UNHASHED in field.metadata}
    assert unhashed == {*PLACEMENT, *CALLING, *SERVICE, "url", "batch_size"}


def test_how_a_judge_is_called_changes_no_request_and_no_verdict(tmp_path, monkeypatch):
    monkeypatch.setenv("TEST_KEY", "sesame")
    texts, bodies = ["Fear", "Humor and Fear", "x" * 20_001, " Sorrow ", "", "none"], []

    def outcome(name, judges):
        bodies.clear()
        step = judge_step(store := Store(tmp_path / name), judges, "tone", texts)
        run_step(step, store)
        return step.key, read_verdicts(store, step), sorted(bodies)

    with scripted_endpoint(lambda body: bodies.append(json.dumps(body)) or faithful(body)) as base_url:
        changed = endpoint_judges(base_url, **CALLING)
        with serving(changed, token="sesame") as url:
            served = outcome("served", Judges(tone=changed.tone, url=url, **SERVICE))
        assert outcome("plain", endpoint_judges(base_url)) == outcome("changed", changed) == served
    assert len(bodies) == 4


def test_where_a_judge_runs_changes_only_how_vllm_lays_its_model_out():
    plain, placed = (Judges(tone={"engine": "vllm", **settings}).tone for settings in ({}, PLACEMENT))
    flags = [set(server_arguments(judge.model, judge, 1)) for judge in (plain, placed)]
    changed = {flag.partition("=")[0] for flag in flags[0] ^ flags[1]}
    # A text beyond max-model-len is refused, never cut, so its verdict fails and is asked for again.
    assert changed == {
        "--tensor-parallel-size",
        "--distributed-executor-backend",
        "--gpu-memory-utilization",
        "--max-model-len",
    }
    assert identity(**PLACEMENT) == identity()


def identity(iv=None, **tone):
    judges = Judges(tone={"engine": "vllm", **tone}, iv=iv or {})
    return verdict_step(judges, "tone", DATA, None, "test", "explain").key, signature("tone", judges.tone)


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
    monkeypatch.setattr(type(spec.JUDGES["tone"]), "instructions", "Reworded.")
    assert not set(identity()) & set(before)


@pytest.mark.parametrize(
    "change", [{"base_url": "http://me:pw@127.0.0.1/v1"}, {"api_key_env": "sk-abc123"}, {"api_key": "sk-abc123"}]
)
def test_secrets_cannot_be_settings(change):
    with pytest.raises(ValidationError):
        endpoint_judges(**{"base_url": "http://127.0.0.1/v1", **change})
