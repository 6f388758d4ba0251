"""Which of a judge's settings decide its verdicts, and which only say where and how it is called."""

import json
import threading
from collections import Counter

import pytest
from pydantic import ValidationError

from idiomgrid.api.judge import signature
from idiomgrid.engine.scoring.judging import needs_cluster, verdict_step
from idiomgrid.judges.engines import sharing_models
from idiomgrid.models.vllm.server import server_arguments
from idiomgrid.spec import judges as spec
from idiomgrid.spec.base import UNHASHED, Settings, digest
from idiomgrid.spec.judges import Judges
from idiomgrid.store.artifacts import Store
from idiomgrid.store.steps import Step, run_step
from tests.judges.scripted import faithful, scripted_endpoint
from tests.judges.steps import ROLES, endpoint_judges, idiom, judge_step, read_verdicts, serving

DATA = Step("data", "data", "", Settings())
SMALL = ("nli", "MoritzLaurer/DeBERTa-v3-large-mnli-fever-anli-ling-wanli", 0.75)
UNCHANGED = ("tone", "iv")
"""The judges whose stored verdicts of every release still hold."""


def test_prompts_and_schemas_are_those_of_f10e343(tmp_path):
    seen = []
    with scripted_endpoint(lambda body: seen.append(body) or faithful(body)) as base_url:
        judges, store = endpoint_judges(base_url, ROLES), Store(tmp_path)
        for role, text in zip(UNCHANGED, ["a <b>", "a"], strict=True):
            run_step(judge_step(store, judges, role, [text], [idiom(0, meaning="b")]), store)
    assert digest([[body["messages"], body["response_format"]] for body in seen]) == "f6b7558d352d6f675db51150"


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"tone": {"model": "my/nli", "threshold": 0.2}}, SMALL),
        ({"meaning": {"model": "my/nli", "threshold": 0.3}}, ("nli", "my/nli", 0.3)),
        ({"tone": {"engine": "vllm"}, "iv": {"engine": "vllm", "model": "my/chat"}}, ("vllm", "my/chat", 64)),
        ({"tone": {"engine": "vllm", "model": "my/deepseek-r1"}}, ("vllm", "my/deepseek-r1", 4096)),
        ({"iv": {"engine": "vllm"}, "meaning": {"engine": "nli"}}, SMALL),
        ({"tone": None}, SMALL),
        ({"tone": {"engine": "openai", "base_url": "http://127.0.0.1/v1", "model": "paid"}}, SMALL),
        ({"url": "http://127.0.0.1"}, SMALL),
        ({"meaning": None}, None),
    ],
)
def test_the_meaning_judge_is_small_unless_a_chat_model_is_hosted_anyway(given, expected):
    judges = Judges(**given)
    judge = judges.meaning
    assert (judge and (judge.engine, judge.model.id, getattr(judge, "threshold", None) or judge.max_tokens)) == expected
    assert not judge or judge.engine == "nli" or ["meaning"] not in map(list, sharing_models(judges.by_role))
    assert Judges.model_validate(judges.model_dump(mode="json")) == judges


def test_a_meaning_model_that_the_user_names_reads_every_language():
    assert Judges().meaning.multilingual_model == Judges().tone.model
    assert Judges(meaning={"model": "my/nli"}).meaning.multilingual_model is None


@pytest.mark.parametrize(
    ("engine", "released"),
    [
        ({}, "4704bf3e7897c877e27caa43"),
        ({"engine": "vllm"}, "5cc937e8d22d170d8ff927ca"),
        ({"engine": "openai", "base_url": "http://127.0.0.1/v1", "model": "m"}, "eede7014851cdcb33c56ee6c"),
    ],
)
def test_signatures_and_step_keys_are_those_of_f10e343(engine, released):
    judges = Judges(**dict.fromkeys(ROLES, engine))
    steps = {role: verdict_step(judges, role, DATA, None, "test", "explain") for role in UNCHANGED}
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
