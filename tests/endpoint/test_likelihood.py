"""An endpoint that gives likelihoods, against the same checkpoint in transformers."""

import json
import socket

import pyarrow.parquet as pq
import pytest
import transformers as hf
from PIL import Image

from idiomgrid.api.model import Prompt
from idiomgrid.errors import InputError, StepError
from idiomgrid.models.chat import FIXED_DATE
from idiomgrid.models.endpoint.model import EndpointModel
from idiomgrid.models.hf.model import LocalModel
from idiomgrid.spec.base import Checkpoint
from idiomgrid.spec.endpoint import Endpoint
from idiomgrid.spec.generative import Generation, PromptLayout
from idiomgrid.store.artifacts import Store
from tests import grids, tiny
from tests.endpoint.fake_vllm import Routes, fake_vllm
from tests.judges.scripted import completion, scripted_endpoint
from tests.tiny_current import real_template

PAIRS = [
    ("He is a night owl, so", " the day starts late"),
    ("He is a night owl, so ", "the day starts late"),
    ("Ends a line\n", "\nand the next"),
    ("A token spans t", "he join"),
    ("นกฮูก", "กลางคืน"),
    (["Two", "texts"], " in one"),
    (Prompt(("A bat is",), "Be brief.", (("An owl is", " a bird"),)), " a mammal"),
]
QUESTIONS = (
    "context,option1,option2,answer,split\nan owl,a bird,a fish,option1,test\na cod,a bird,a fish,option2,test\n"
)


def assert_same(found, wanted, tolerance=1e-3):
    assert list(found) == pytest.approx(list(wanted), abs=tolerance)
    assert [one.per_token for one in found] == pytest.approx([one.per_token for one in wanted], abs=tolerance)


def local(folder, layout):
    return LocalModel.pretrained(Checkpoint(id=folder), "fp32", layout, Generation())


def reasoner(folder):
    tokenizer = hf.AutoTokenizer.from_pretrained(tiny.causal_lm(folder))
    tokenizer.chat_template += "{% if add_generation_prompt %}{{ '<think>\n' }}{% endif %}"
    tokenizer.save_pretrained(folder)
    return str(folder)


@pytest.mark.slow
@pytest.mark.parametrize("make", [tiny.causal_lm, lambda folder: tiny.causal_lm(folder, False), reasoner])
def test_likelihoods_equal_those_of_transformers_and_are_stored(tmp_path, make):
    folder = make(tmp_path / "model")
    layouts = [
        PromptLayout(chat=chat, continues_prompt=continues) for chat in (True, False) for continues in (True, False)
    ]
    with fake_vllm(folder) as (url, calls):
        for layout in layouts:
            model = EndpointModel(Endpoint(base_url=url, model="m"), Store(tmp_path / "store"), layout=layout)
            assert_same(found := model.loglikelihood(PAIRS), local(folder, layout).loglikelihood(PAIRS))
            calls.clear()
            assert (model.loglikelihood(PAIRS), calls) == (found, [])


def test_without_the_chat_template_an_answer_continues_the_plain_prompt(tmp_path):
    folder, layout = tiny.causal_lm(tmp_path / "model"), PromptLayout(chat=False, continues_prompt=True)
    prompts = [prompt for prompt, _ in PAIRS]
    with fake_vllm(folder) as (url, calls):
        endpoint = Endpoint(base_url=url, model="m", reasoning_tokens=4)
        found = EndpointModel(endpoint, Store(tmp_path / "store"), layout=layout).answers(prompts, max_new_tokens=5)
    assert [answer.text for answer in found] == local(folder, layout).generate(prompts, max_new_tokens=5)
    with scripted_endpoint(lambda _: {"choices": [{"text": ""}]}, route="/v1/completions") as ended:
        model = EndpointModel(Endpoint(base_url=ended, model="m"), Store(tmp_path / "store"), layout=layout)
        assert [(reply, reply.refusal) for reply in model.generate(["The end."])] == [("", None)]
    assert set(calls) == {"/v1/completions"} and any(answer.text for answer in found)


def test_a_picture_counts_unless_the_model_is_said_not_to_see(tmp_path):
    folder, layout = tiny.qwen(tmp_path / "model"), PromptLayout(continues_prompt=True)
    Image.new("RGB", (40, 40), "red").save(tmp_path / "red.png")
    pairs = [([tmp_path / "red.png", "It is"], " red"), ("It is", " red")]
    seen, unseen = local(folder, layout).loglikelihood(pairs)
    with fake_vllm(folder) as (url, _):
        for sees, wanted in ((True, [seen, unseen]), (False, [unseen, unseen])):
            endpoint, store = Endpoint(base_url=url, model="m"), Store(tmp_path / "store")
            assert_same(EndpointModel(endpoint, store, layout=layout, sees_pictures=sees).loglikelihood(pairs), wanted)
    assert abs(seen - unseen) > 0.01


def test_a_server_without_likelihoods_is_named(tmp_path):
    with scripted_endpoint(lambda _: completion("A")) as url, pytest.raises(StepError, match=r"404.*such as vLLM's"):
        EndpointModel(Endpoint(base_url=url, model="m"), Store(tmp_path)).loglikelihood(PAIRS)


@pytest.fixture
def choice(tmp_path):
    (tmp_path / "questions.csv").write_text(QUESTIONS)

    def act(action, model, **settings):
        fixed = {"task": "choice", "data": {"path": "questions.csv"}, "variants": ["zero_shot"], "chat": False}
        scoring = {"metrics": ["accuracy"], "baselines": "none"}
        (tmp_path / "b.yaml").write_text(json.dumps(fixed | {"models": [model], "scoring": scoring} | settings))
        return action(tmp_path / "b.yaml", tmp_path / "store")

    return act


def rows(store, cells):
    [cell] = cells.values()
    return pq.read_table(Store(store).open(cell.score.inputs["predictions"].key) / "predictions.parquet").to_pylist()


def test_a_run_finds_that_the_server_gives_likelihoods_and_remembers_it(tmp_path, choice):
    folder = tiny.causal_lm(tmp_path / "model")
    with fake_vllm(folder) as (url, _):
        served = rows(tmp_path / "store", choice(grids.run_here, {"id": "m", "base_url": url}))
    assert not choice(grids.to_do, {"id": "m", "base_url": url})
    for ours, theirs in zip(served, rows(tmp_path / "store", choice(grids.run_here, folder)), strict=True):
        assert ours["log_probability"] == pytest.approx(theirs["log_probability"], abs=1e-3)


def test_a_lettered_row_stays_until_likelihoods_are_asked_for(tmp_path, choice):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with scripted_endpoint(lambda _: completion("A"), port=port) as url:
        choice(grids.run_here, {"id": "m", "base_url": url, "likelihoods": False})
    with fake_vllm(tiny.causal_lm(tmp_path / "model"), port) as (url, calls):
        assert not choice(grids.to_do, {"id": "m", "base_url": url})
        assert "likelihoods" in choice(grids.to_do, {"id": "m", "base_url": url, "likelihoods": True})
    assert not calls


def test_a_server_that_cannot_answer_now_is_asked_again(tmp_path, choice):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        port = unheard.getsockname()[1]
        model = {"id": "m", "base_url": f"http://127.0.0.1:{port}/v1"}
        assert "letters" in choice(grids.to_do, model)
    with fake_vllm(tiny.causal_lm(tmp_path / "model"), port):
        assert "likelihoods" in choice(grids.to_do, model)


@pytest.mark.parametrize("setting", [{"tensor_parallel": 2}, {"trust_remote_code": True}, {"engine": "transformers"}])
def test_a_setting_that_the_engine_would_ignore_is_refused(choice, setting):
    with scripted_endpoint(lambda _: completion("A")) as url, pytest.raises(InputError, match="has no setting"):
        choice(grids.to_do, {"id": "m", "base_url": url, **setting})


def test_a_folder_of_the_same_name_does_not_change_the_name_that_is_sent(tmp_path, choice):
    (tmp_path / "far").mkdir()
    names = set()
    with scripted_endpoint(lambda body: names.add(body["model"]) or completion("A")) as url:
        choice(grids.run_here, {"id": "far", "base_url": url})
    assert names == {"far"}


@pytest.mark.slow
@pytest.mark.parametrize("scores_next_tokens", [True, False])
@pytest.mark.parametrize(("pictured", "stem"), [(False, "Answer: "), (True, "Answer:"), (True, "")])
def test_letters_take_one_request_for_each_prompt(tmp_path, monkeypatch, pictured, stem, scores_next_tokens):
    monkeypatch.setattr(Routes, "scores_next_tokens", scores_next_tokens)
    folder, picture = tiny.qwen(tmp_path / "model"), tmp_path / "red.png"
    Image.new("RGB", (64, 64), "red").save(picture)
    pairs = [([*[picture] * pictured, text], stem + letter) for text in ("Which one?", "And now?") for letter in "ABCD"]
    with fake_vllm(folder) as (url, calls):
        model = EndpointModel(Endpoint(base_url=url, model="m", concurrency=1), Store(tmp_path / "store"))
        assert_same(model.loglikelihood(pairs), local(folder, PromptLayout()).loglikelihood(pairs))
    assert sum(path.endswith("completions") for path in calls) == (2 if scores_next_tokens else 1 + 8)


@pytest.mark.parametrize("template", ["qwen3_thinking_2507", "gptoss"])
def test_a_server_skips_reasoning_as_transformers_does(tmp_path, template):
    folder = tiny.causal_lm(tmp_path / "model")
    (tmp_path / "model" / "chat_template.jinja").write_text(FIXED_DATE + real_template(template))
    with fake_vllm(folder) as (url, _):
        model = EndpointModel(Endpoint(base_url=url, model="m"), Store(tmp_path / "store"))
        assert_same(model.loglikelihood(PAIRS[:1]), local(folder, PromptLayout()).loglikelihood(PAIRS[:1]))
