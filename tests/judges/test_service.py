"""The routes over real HTTP, in front of a scripted endpoint."""

import base64
import http.client
import io
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import pytest
from PIL import Image

from idiomgrid.errors import InputError
from idiomgrid.judges import contract
from idiomgrid.spec.scoring import Scoring
from tests.judges.scripted import completion, faithful, judged_text, scripted_endpoint
from tests.judges.steps import endpoint_judges, serving

TONE, IV, MEANING = "/v1/idio-tone", "/v1/iv", "/v1/meaning"


@contextmanager
def service(script=faithful, scoring=None, token=None, **judge):
    with (
        scripted_endpoint(script) as base_url,
        serving(endpoint_judges(base_url, ("tone", "iv", "meaning"), **judge), scoring, token) as url,
        httpx.Client(base_url=url, timeout=120, trust_env=False) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def client():
    with service() as client:
        yield client


def picture(size=(8, 8), colour="red", mode="RGB"):
    file = io.BytesIO()
    Image.new(mode, size, colour).save(file, "PNG")
    return base64.b64encode(file.getvalue()).decode()


def test_a_batch_is_answered_in_order_and_scored_where_gold_is_sent(client):
    items = [
        {"explanation": "Fear and Sorrow", "tones": ["Fear"]},
        {"explanation": "Humor"},
        {"explanation": "none of them", "tones": []},
        {"explanation": " ", "tones": []},
    ]
    results = client.post(TONE, json={"items": items}).json()["results"]
    assert [result["tones"] for result in results] == [["Fear", "Sorrow"], ["Humor"], [], []]
    assert [result["score"] for result in results] == [pytest.approx(2 / 3), None, 1, 0]
    assert client.post(TONE, json=items[0]).json() == results[0]


def test_a_failed_verdict_is_null_and_spares_its_batch():
    with service(lambda body: completion("Dunno") if judged_text(body) == "?" else faithful(body)) as client:
        items = [{"explanation": text, "tones": []} for text in ("?", "Fear")]
        failed, fine = client.post(TONE, json={"items": items}).json()["results"]
    assert (failed["tones"], failed["score"], fine["tones"]) == (None, None, ["Fear"])
    assert "Dunno" in failed["raw"] and failed["error"]


def test_a_prediction_is_set_against_one_meaning_or_the_best_of_several(client):
    pairs = [("up late", "late"), ("up late", ["shy", "late"]), ("up early", ["shy", "late"]), (" ", "late")]
    items = [{"prediction": prediction, "meaning": meaning} for prediction, meaning in pairs]
    results = client.post(MEANING, json={"items": items}).json()["results"]
    assert [(result["same"], result["score"]) for result in results] == [(True, 1), (True, 1), (False, 0), (False, 0)]
    assert client.post(MEANING, json=items[0]).json() == results[0]


def test_the_score_of_a_meaning_is_the_share_of_samples_that_agree():
    with service(lambda body: completion(json.dumps({"same": body["seed"] < 2})), samples=5, seed=0) as client:
        result = client.post(MEANING, json={"prediction": "x", "meaning": "y"}).json()
    assert (result["same"], result["score"]) == (False, 0.4)


def test_a_registered_judge_that_is_off_has_no_signature_and_no_route():
    with (
        serving(endpoint_judges("http://127.0.0.1:9/v1")) as url,
        httpx.Client(base_url=url, trust_env=False) as client,
    ):
        assert {name: sorted(of) for name, of in client.get("/v1/judges").json().items()} == {"judges": ["iv", "tone"]}
        assert client.post(MEANING, json={"prediction": "x", "meaning": "y"}).status_code == 404


@pytest.mark.parametrize(
    ("route", "item", "fields"),
    [
        (TONE, {"explanation": "x"}, "tones score"),
        (IV, {"description": "x"}, "literal meaning iv iv_literal iv_visual iv_meaning"),
        (MEANING, {"prediction": "x", "meaning": "y"}, "same score mentioned reason"),
    ],
)
def test_results_have_the_released_fields(client, route, item, fields):
    assert list(client.post(route, json=item).json()) == ["raw", "error", *fields.split()]


def test_the_judge_reads_the_description_alone():
    seen = []
    with service(lambda body: seen.append(json.dumps(body)) or faithful(body)) as client:
        result = client.post(IV, json={"description": "owl | late", "idiom": "SECRET", "literal": "SECRET"}).json()
    assert "SECRET" not in seen[0]
    assert [result[key] for key in ("literal", "iv_literal", "iv_meaning", "iv")] == ["owl", 0, None, None]


@pytest.mark.parametrize(
    ("samples", "verdict"),
    [
        (["a spoon", "an owl at night", "an owl of the night", None, "owl of the night"], "an owl of the night"),
        ([None, None, None, "owl", "owl"], None),
    ],
)
def test_samples_vote_and_most_must_be_valid(samples, verdict):
    def script(body):
        return completion(json.dumps({"literal": samples[body["seed"]], "meaning": "late"}))

    with service(script, samples=5, seed=0) as client:
        result = client.post(IV, json={"description": "x"}).json()
    assert (result["literal"], len(json.loads(result["raw"]))) == (verdict, 5)


@pytest.mark.slow
def test_iv_terms_are_those_of_the_metrics(tmp_path):
    from idiomgrid import Encoder
    from idiomgrid.builtin.metrics import bertscore
    from tests import tiny

    scoring = Scoring(
        bertscore={"model": tiny.bert(tmp_path / "bert")},
        clip={"model": "google/siglip-base-patch16-224", "library": "transformers"},
    )
    gold = {"idiom": "night owl", "literal": "an owl of the night", "meaning": "stays up late", "image": picture()}
    with service(scoring=scoring) as client:
        items = [{"description": text, **gold} for text in ("an owl of the night | sleeps little", "")]
        result, empty = client.post(IV, json={"items": items}).json()["results"]
    [meaning] = bertscore.f1(["sleeps little"], ["stays up late"], scoring.bertscore)
    clip = Encoder(scoring.clip.model, "clip")
    cosine = float(clip.pictures([Image.new("RGB", (8, 8), "red")])[0] @ clip.texts(["night owl"])[0])
    terms = [result[key] for key in ("iv_literal", "iv_visual", "iv_meaning", "iv")]
    assert terms == pytest.approx([1, (cosine + 1) / 2, meaning, ((cosine + 1) / 2 * meaning) ** (1 / 3)])
    assert (empty["iv"], empty["iv_literal"], empty["iv_meaning"]) == (0, 0, 0)


@pytest.mark.parametrize(
    ("route", "body", "cause"),
    [
        (TONE, {"items": [{"explanation": "x"}] * 129}, "at most 128"),
        (TONE, {"explanation": "x" * 20_001}, "at most 20000"),
        (TONE, {"items": [{"explanation": "x", "tones": ["Anger"]}]}, "items.0.tones.0"),
        (TONE, {"explanation": "\ud800", "\ud800": float("nan")}, "unicode"),
        (IV, {"description": "x", "image": "http://127.0.0.1:9/owl.png"}, "not base64"),
        (MEANING, {"prediction": "x"}, "meaning: Field required"),
        (MEANING, {"prediction": "x", "meaning": " "}, "meaning"),
        (MEANING, {"prediction": "x", "meaning": []}, "at least 1"),
        (IV, {"description": "x", "image": "pictures/owl.png"}, "not base64"),
        (IV, {"description": "x", "image": picture()[:60]}, "broken"),
        (IV, {"description": "x", "image": picture((4097, 4096), 0, "1")}, "16,777,216 pixels"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_refused_with_its_cause(client, route, body, cause):
    response = client.post(route, content=json.dumps(body), headers={"Content-Type": "application/json"})
    assert response.status_code == 422 and cause in response.json()["detail"]


def test_a_large_body_is_refused_before_it_is_sent_or_as_it_streams(client):
    connection = http.client.HTTPConnection(client.base_url.host, client.base_url.port, timeout=30)
    connection.request("POST", TONE, headers={"Content-Length": str(contract.MAX_BODY_BYTES + 1)})
    assert connection.getresponse().status == 413
    connection.close()
    assert client.post(TONE, content=(b" " * 2**20 for _ in range(17))).status_code == 413


def test_a_full_service_says_429_and_recovers(monkeypatch):
    monkeypatch.setattr(contract, "MAX_PENDING_ITEMS", 2)
    busy, release = threading.Event(), threading.Event()

    def script(body):
        busy.set()
        release.wait()
        return faithful(body)

    with service(script) as client, ThreadPoolExecutor() as pool:
        first = pool.submit(client.post, TONE, json={"items": [{"explanation": "Fear"}] * 2})
        busy.wait()
        refused = client.post(TONE, json={"explanation": "Humor"})
        release.set()
        assert (refused.status_code, refused.headers["Retry-After"], first.result().status_code) == (429, "2", 200)
        assert client.post(TONE, json={"explanation": "Humor"}).status_code == 200


def test_a_token_guards_all_but_health_and_docs():
    with service(token="sesame") as client:
        statuses = [
            client.post(TONE, json={"explanation": "x"}, headers={"Authorization": offered}).status_code
            for offered in ("", "Bearer sesam", "Basic sesame", "Bearer sésame".encode(), "Bearer sesame")
        ]
        opened = [client.get(path).status_code for path in ("/v1/judges", "/health", "/docs", "/openapi.json")]
    assert (statuses, opened) == ([401, 401, 401, 401, 200], [401, 200, 200, 200])


def test_without_a_token_only_loopback_is_served(client, monkeypatch):
    from idiomgrid.judges.guard import token_for

    judges = endpoint_judges("http://127.0.0.1:9/v1")
    monkeypatch.delenv(judges.token_env, raising=False)
    assert client.get("/v1/judges", headers={"Host": "elsewhere.invalid"}).status_code == 403
    assert [token_for(host, judges) for host in ("127.0.0.1", "::1", "localhost")] == [None] * 3
    for host in ("0.0.0.0", "::", "", "127.0.0.1.invalid"):
        with pytest.raises(InputError, match="IDIOMGRID_JUDGE_TOKEN"):
            token_for(host, judges)


@pytest.mark.slow
def test_schemathesis_finds_no_server_error(tmp_path):
    import schemathesis
    from hypothesis import HealthCheck, given, settings
    from schemathesis import GenerationMode, checks

    from tests import tiny

    statuses = []
    with service(scoring=Scoring(bertscore={"model": tiny.bert(tmp_path)})) as client:
        schema = schemathesis.openapi.from_url(f"{client.base_url}/openapi.json")
        for operation in (schema[TONE]["POST"], schema[IV]["POST"], schema[MEANING]["POST"]):

            @settings(max_examples=70, suppress_health_check=list(HealthCheck))
            @given(operation.as_strategy() | operation.as_strategy(generation_mode=GenerationMode.NEGATIVE))
            def call(case):
                statuses.append(case.call_and_validate(checks=[checks.not_a_server_error]).status_code)

            call()
    assert {200, 422} <= set(statuses) <= {200, 400, 422}
