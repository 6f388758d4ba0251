"""Mocks of hosted APIs, which refuse and ignore the fields that the real ones are reported to."""

import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from pydantic import BaseModel, ValidationError

from idiomgrid.api.backend import backend_of
from idiomgrid.engine.asking import planned_prompts
from idiomgrid.errors import StepError
from idiomgrid.models.endpoint import throttle
from idiomgrid.models.endpoint.model import EndpointModel
from idiomgrid.spec.endpoint import Endpoint
from idiomgrid.store.artifacts import Store
from tests import grids
from tests.judges.scripted import completion, scripted_endpoint

WORDS = ["one", "two", "three", "four", "five", "six"]


class Count(BaseModel):
    n: int


def obliging(body, limit_field="max_tokens"):
    """Counts to six, a token a word, or gives JSON if it has been told the schema."""
    asked = json.dumps(body["messages"])
    if "json_schema" in body.get("response_format", {}) or "integer" in asked:
        return completion('{"n": 6}')
    said = WORDS[: body.get(limit_field)]
    usage = {"prompt_tokens": 10, "completion_tokens": len(said), "total_tokens": 10 + len(said)}
    return completion(" ".join(said), "stop" if said == WORDS else "length") | {"usage": usage}


def refusing(message, status=400):
    return status, {"error": {"message": message, "type": "invalid_request_error"}}, {}


def ollama(body):
    return obliging(body)


def mistral(body):
    known = {"model", "messages", "temperature", "max_tokens", "random_seed", "response_format", "top_p"}
    if extra := body.keys() - known:
        detail = [{"type": "extra_forbidden", "loc": ["body", name], "input": body[name]} for name in extra]
        return 422, {"object": "error", "message": {"detail": detail}}, {}
    reply = obliging(body)
    message = reply["choices"][0]["message"]
    message["content"] = [{"type": "text", "text": message["content"]}]
    return reply


def deepseek(body):
    kind = body.get("response_format", {}).get("type")
    if kind == "json_schema":
        return refusing("This response_format type is unavailable now")
    if kind == "json_object" and "json" not in str(body["messages"]).lower():
        return refusing("Prompt must contain the word 'json' in some form to use 'response_format'")
    if body.get("max_tokens", 0) > 8192:
        return refusing("Invalid max_tokens value, the valid range of max_tokens is [1, 8192]")
    return obliging(body)


def gemini(body):
    if extra := body.keys() - {"model", "messages", "temperature", "max_tokens", "response_format"}:
        message = "\n".join(
            f'Invalid JSON payload received. Unknown name "{name}": Cannot find field.' for name in extra
        )
        return 400, [{"error": {"code": 400, "message": message, "status": "INVALID_ARGUMENT"}}], {}
    return obliging(body)


def openai(body):
    if "max_tokens" in body:
        return refusing("Unsupported parameter: 'max_tokens' is not supported. Use 'max_completion_tokens' instead.")
    if body.get("temperature", 1) != 1:
        return refusing("Unsupported value: 'temperature' does not support 0 with this model.")
    return obliging(body, "max_completion_tokens")


@pytest.fixture
def asked(tmp_path):
    def asked(provider, action, **settings):
        """Gives what the action gave, and the requests that were answered and refused."""
        answered, refused = [], []

        def script(body):
            reply = provider(body)
            (refused if isinstance(reply, tuple) else answered).append(body)
            return reply

        with scripted_endpoint(script) as url:
            endpoint = Endpoint(**{"base_url": url, "model": "m", "concurrency": 1} | settings)
            return action(EndpointModel(endpoint, Store(tmp_path / "store"))), answered, refused

    throttle.throttle_of.cache_clear()
    yield asked
    throttle.throttle_of.cache_clear()


@pytest.mark.parametrize("concurrency", [1, 8])
@pytest.mark.parametrize("provider", [ollama, mistral, deepseek, gemini, openai])
def test_each_provider_works_by_default_and_keeps_to_the_limit(asked, provider, concurrency):
    def action(model):
        counts = [answer.parsed for answer in model.answers(WORDS, schema=Count)]
        return model.generate(WORDS, max_new_tokens=2), counts

    (texts, counts), answered, refused = asked(provider, action, temperature=1, seed=3, concurrency=concurrency)
    assert ([(text, text.cut_off) for text in texts], counts) == ([("one two", True)] * 6, [Count(n=6)] * 6)
    assert len(refused) <= 2 * concurrency
    assert {body.get("seed", body.get("random_seed")) for body in answered} == {None if provider is gemini else 3}


def test_the_limit_holds_where_the_server_ignores_it(asked):
    [text], _, _ = asked(lambda body: obliging(body, "other"), lambda model: model.generate(["a"], max_new_tokens=3))
    assert (text, text.cut_off) == ("one two three", True)


def test_fields_are_added_and_left_out(asked):
    extra = {"top_p": 0.5, "temperature": None}
    _, [body], _ = asked(openai, lambda model: model.generate(["a"]), extra_body=extra)
    assert body["top_p"] == 0.5 and "temperature" not in body
    for wrong in ({"model": "other"}, {"temperature": 2}):
        with pytest.raises(ValidationError, match=next(iter(wrong))):
            asked(openai, None, extra_body=wrong)


@pytest.mark.parametrize(
    ("provider", "settings", "field"), [(openai, {}, "temperature"), (mistral, {"extra_body": {"top_k": 1}}, "top_k")]
)
def test_a_refused_field_that_changes_answers_is_not_dropped_but_named(asked, provider, settings, field):
    answers, answered, refused = asked(provider, lambda model: model.answers(list(map(str, range(99)))), **settings)
    assert not answered and len(refused) < 40
    assert all(f"extra_body: {{{field}: null}}" in answer.error for answer in answers)


@pytest.fixture
def clock(monkeypatch):
    """Time passes only while the throttle sleeps."""
    now = [0.0]

    async def sleep(seconds):
        now[0] += max(seconds, 1e-6)
        await asyncio.sleep(0)

    monkeypatch.setattr(throttle, "monotonic", lambda: now[0])
    monkeypatch.setattr(throttle, "sleep", sleep)
    return now


@pytest.mark.slow
@pytest.mark.parametrize("refusals_count", [False, True])
def test_a_limit_of_60_a_minute_without_retry_after_is_kept_to(asked, clock, refusals_count):
    times = []

    def limited(body):
        over = sum(time > clock[0] - 60 for time in times) >= 60
        times.extend([clock[0]] * (refusals_count or not over))
        return refusing("Rate limit exceeded", 429) if over else obliging(body)

    texts, answered, refused = asked(limited, lambda model: model.generate(list(map(str, range(200)))))
    assert len(texts) == len(answered) == 200 and len(refused) < 60
    assert 180 <= clock[0] < 300


def test_a_limit_is_no_quota_while_slow_answers_keep_coming(clock):
    limit = throttle.Throttle()
    for _ in range(20):
        slow = asyncio.run(limit.turn())
        assert all(limit.limited(asyncio.run(limit.turn()), None) for _ in range(3))
        limit.answered(slow)
    assert clock[0] > 2 * throttle.PATIENCE_SECONDS


def test_retry_after_is_honoured(asked, clock):
    def later(body):
        return obliging(body) if clock[0] >= 100 else (429, {}, {"Retry-After": "100"})

    _, answered, refused = asked(later, lambda model: model.generate(["a"]))
    assert (len(answered), len(refused)) == (1, 1)


@pytest.mark.parametrize(
    ("reply", "seconds"),
    [((429, {}, {}), 150), ((429, {}, {"Retry-After": "86400"}), 0), (refusing("insufficient_quota", 429), 0)],
)
def test_a_quota_is_not_waited_for(asked, clock, reply, seconds):
    with pytest.raises(StepError, match=r"99 of 99 .*429"):
        asked(lambda _: reply, lambda model: model.generate(list(map(str, range(99)))))
    assert seconds - 10 < clock[0] <= seconds


def test_two_runs_at_once_pay_for_each_answer_once(tmp_path):
    seen, begun = [], threading.Barrier(2)

    def run(url):
        model = EndpointModel(Endpoint(base_url=url, model="m", concurrency=2), Store(tmp_path))
        begun.wait()
        return model.generate(list(map(str, range(30))))

    with scripted_endpoint(lambda body: seen.append(body) or obliging(body)) as url, ThreadPoolExecutor() as runs:
        first, second = runs.map(run, [url, url])
    assert first == second and len(seen) == 30


def test_what_a_cell_will_spend_is_planned_and_what_it_spent_is_kept_across_a_failure(tmp_path):
    rows = "".join(f"idiom number {word},en,it means {word},test\n" for word in WORDS)
    (tmp_path / "six.csv").write_text("idiom,language,meaning,split\n" + rows)
    seen, blank = [], ["six"]

    def script(body):
        seen.append(body)
        withheld = any(word in str(body["messages"]) for word in blank)
        return obliging(body) | (completion(None) if withheld else {})

    with scripted_endpoint(script) as url:
        benchmark = {
            "data": {"path": "six.csv"},
            "models": [{"id": "m", "base_url": url, "extra_body": {"top_p": 0.5}}],
            "variants": ["zero_shot"],
            "scoring": {"metrics": ["chrf"], "baselines": "none"},
        }
        (tmp_path / "b.yaml").write_text(json.dumps(benchmark))
        [cell] = grids.planned(tmp_path / "b.yaml", tmp_path / "store")
        step = cell.score.inputs["predictions"]
        prompts = planned_prompts(step, cell.source.dataset)
        planned = backend_of(cell.cell.model).planned_usage(step.settings, prompts.copy)
        with pytest.raises(StepError):
            grids.run_here(tmp_path / "b.yaml", tmp_path / "store")
        blank.clear()
        grids.run_here(tmp_path / "b.yaml", tmp_path / "store")
    characters = sum(len(body["messages"][0]["content"]) for body in seen[:6])
    assert (planned["requests"], planned["completion_tokens"]) == (6, 6 * 128)
    assert characters / 5 < planned["prompt_tokens"] < characters / 2
    spent = Store(tmp_path / "store").manifest(step.key).meta["usage"]
    assert len(seen) == 8 and spent == {"requests": 8, "prompt_tokens": 80, "completion_tokens": 48}
    assert all(body["top_p"] == 0.5 for body in seen)


def test_a_deprecated_temperature_is_named_and_without_it_each_repeat_is_a_sample(asked):
    def provider(body):
        return refusing("`temperature` is deprecated for this model.") if "temperature" in body else obliging(body)

    [answer], _, _ = asked(provider, lambda model: model.answers(["a"]))
    assert "extra_body: {temperature: null}" in answer.error
    _, answered, _ = asked(provider, lambda model: model.generate(["a", "a"]), extra_body={"temperature": None})
    assert len(answered) == 2


@pytest.mark.parametrize(("extra_body", "asked_apart"), [({"top_p": 1}, 1), ({"temperature": None}, 3)])
def test_seeds_are_asked_apart_where_the_server_samples(tmp_path, extra_body, asked_apart):
    model = {"id": "m", "base_url": "http://127.0.0.1/v1", "extra_body": extra_body}
    grids.corpus(tmp_path)
    settings = {"data": {"path": "idioms.csv"}, "models": [model], "variants": ["zero_shot"], "seeds": [0, 1, 2]}
    (tmp_path / "b.yaml").write_text(json.dumps(settings | {"scoring": {"metrics": ["chrf"]}}))
    cells = grids.planned(tmp_path / "b.yaml", tmp_path / "store")
    assert len({key for cell in cells for key in cell.record.artifacts("predict")}) == asked_apart
