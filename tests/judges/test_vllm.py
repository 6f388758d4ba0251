"""A real vLLM, in the environment whose interpreter IDIOMGRID_TEST_VLLM names. docs/judges.md shows how to make one."""

import json
import os
import subprocess
from contextlib import closing, contextmanager

import httpx
import psutil
import pytest

from idiomgrid.judges.engines.endpoint import ANSWERS
from idiomgrid.judges.engines.vllm import SERVED_NAME, VllmEngine, server_arguments
from idiomgrid.models.endpoint.answers import answer_chats, require_answers
from idiomgrid.models.endpoint.chat import Message, request_body
from idiomgrid.models.endpoint.http import wait_for
from idiomgrid.spec.endpoint import Endpoint
from idiomgrid.spec.judges import Judges
from idiomgrid.store.artifacts import Store

pytestmark = pytest.mark.optin

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SEEING_MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
ASK_VLLM = """
import json, sys, vllm, vllm.platforms
from vllm.platforms.cpu import CpuPlatform
vllm.platforms.current_platform = CpuPlatform()
from vllm.entrypoints.cli.serve import ServeSubcommand
from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest
from vllm.reasoning import ReasoningParserManager
from vllm.utils.argparse_utils import FlexibleArgumentParser

arguments, bodies = json.load(sys.stdin)
parser = FlexibleArgumentParser()
ServeSubcommand().subparser_init(parser.add_subparsers(dest="subparser"))
parsed = parser.parse_args(["serve", *arguments])
ServeSubcommand().validate(parsed)
assert (parsed.tensor_parallel_size, parsed.revision) == (2, "abc")
ReasoningParserManager.get_reasoning_parser(parsed.reasoning_parser)
for body in bodies:
    request = ChatCompletionRequest(**body)
    assert not request.model_extra, request.model_extra
    sampling = request.to_sampling_params(request.max_completion_tokens, {})
    assert sampling.structured_outputs.json == body["response_format"]["json_schema"]["schema"]
print("understood by vLLM", vllm.__version__)
"""


@pytest.fixture(scope="module")
def python():
    return os.environ.get("IDIOMGRID_TEST_VLLM") or pytest.skip("IDIOMGRID_TEST_VLLM names no interpreter with vLLM")


@pytest.fixture
def judge(python, monkeypatch):
    monkeypatch.setenv("VLLM_CPU_KVCACHE_SPACE", "1")
    monkeypatch.setenv("VLLM_CPU_OMP_THREADS_BIND", "nobind")
    arguments = ["--enforce-eager", "--dtype=float32"]
    # No seed, on which the CPU build crashes.
    settings = {"gpus": 0, "python": python, "max_model_len": 1024, "max_tokens": 96, "timeout_seconds": 900}
    yield {"engine": "vllm", "model": MODEL, "arguments": arguments, **settings}
    assert not [each for each in psutil.process_iter(["cmdline"]) if python in (each.info["cmdline"] or [])[:1]]


def test_vllm_understands_the_options_and_requests(python):
    """Needs no engine, so the official GPU wheel can be checked on any machine."""
    model = {"id": "deepseek-ai/DeepSeek-R1-Distill-Qwen-14B", "revision": "abc"}
    arguments = server_arguments(Judges(tone={"engine": "vllm", "model": model, "tensor_parallel": 2}).tone, 8001)
    endpoint = Endpoint(base_url="http://127.0.0.1:8001/v1", model="judge", temperature=0.6, seed=1)
    sent = json.dumps(
        [arguments, [request_body(endpoint, [Message("user", ["Well?"])], schema) for schema in ANSWERS.values()]]
    )
    subprocess.run([python, "-c", ASK_VLLM], input=sent, text=True, check=True)


@contextmanager
def served(judge, monkeypatch, **changes):
    """Gives the meaning judge, and its server as an endpoint that wants a key."""
    with closing(VllmEngine("meaning", Judges(meaning=judge | changes).meaning)) as engine:
        monkeypatch.setenv("TEST_KEY", engine._key)
        yield engine, Endpoint(base_url=engine._url, model=SERVED_NAME, api_key_env="TEST_KEY", max_tokens=12)


def test_an_endpoint_answers_as_transformers_does_and_the_meaning_judge_is_bound_to_its_schema(
    judge, monkeypatch, tmp_path
):
    from transformers import AutoModelForCausalLM, AutoTokenizer

    shot = [("system", "Answer in one word."), ("user", "The capital of Italy?"), ("assistant", "Rome")]
    turns = [[*shot, ("user", "The capital of France?")], [("user", "Explain the idiom 'night owl' at length.")]]
    chats, store = [[Message(role, [text]) for role, text in chat] for chat in turns], Store(tmp_path)
    with served(judge, monkeypatch) as (engine, endpoint):
        answers = answer_chats(endpoint, store, chats)
        verdict = wait_for(lambda: engine.judge("Someone who is up late.", "A person who likes to stay up late."))
        [too_long] = answer_chats(endpoint, store, [[Message("user", ["owl " * 2000])]])
    print(answers, verdict, too_long)
    assert answer_chats(endpoint, store, chats) == answers, "from the store, as the server is gone"
    assert verdict.error is None and verdict.score == verdict.same and "HTTP 400" in too_long.error

    tokenizer, model = (
        AutoTokenizer.from_pretrained(MODEL),
        AutoModelForCausalLM.from_pretrained(MODEL, dtype="float32"),
    )
    for chat, answer in zip(turns, answers, strict=True):
        messages = [{"role": role, "content": text} for role, text in chat]
        prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")
        new = model.generate(**prompt, max_new_tokens=12, do_sample=False)[0, prompt["input_ids"].shape[1] :]
        assert answer.text == tokenizer.decode(new, skip_special_tokens=True).strip()
    assert [answer.cut_off for answer in answers] == [False, True]


def test_an_endpoint_sees_the_picture(judge, monkeypatch, tmp_path):
    from PIL import Image

    colours = ("red", "green")
    for colour in colours:
        Image.new("RGB", (256, 256), colour).save(tmp_path / f"{colour}.png")
    chats = [[Message("user", [tmp_path / f"{colour}.png", "What colour is this?"])] for colour in colours]
    one_tile = [*judge["arguments"], '--mm-processor-kwargs={"do_image_splitting": false}', "--skip-mm-profiling"]
    with served(judge, monkeypatch, model=SEEING_MODEL, arguments=one_tile) as (_, endpoint):
        answers = answer_chats(endpoint, Store(tmp_path / "store"), chats)
    print(answers)
    require_answers(answers)
    assert all(colour in answer.text.lower() for colour, answer in zip(colours, answers, strict=True))


def test_a_grid_is_judged_and_so_small_a_judge_is_marked_unreliable(judge, real_data, tmp_path):
    from idiomgrid.report.results import read_results
    from idiomgrid.store.cells import read_cells
    from tests.grids import start

    benchmark = {
        "data": {
            "path": str(real_data / "english-idioms" / "idioms.csv"),
            "split": {"train": 0, "validation": 0, "test": 1},
        },
        "models": [MODEL],
        "variants": ["zero_shot"],
        "generation": {"max_new_tokens": 6},
        "scoring": {"metrics": ["rougeL", "idio_tone"]},
        "judges": {"tone": judge},
    }
    (tmp_path / "judged.yaml").write_text(json.dumps(benchmark), encoding="utf-8")
    output, errors = start("run", tmp_path / "judged.yaml", "--out", tmp_path / "store").communicate()
    print(errors, output)
    store = Store(tmp_path / "store")
    [result] = read_results(store, read_cells(store))
    print(result.summary.calibration)
    assert result.summary.coverage["idio_tone"] >= 0.9
    assert (result.summary.calibration.items, result.summary.calibration.reliable) == (100, False)
    assert "Unreliable" in output


def test_the_iv_judge_votes_among_samples(judge):
    from idiomgrid.cluster.serve import hosted

    with hosted(Judges(tone=None, iv=judge)) as url:
        item = {"description": "Literally: an owl of the night. Meaning: Someone who stays up late."}
        result = httpx.post(f"{url}/v1/iv", json=item, timeout=900).json()
    samples = [json.loads(raw)["choices"][0]["message"]["content"] for raw in json.loads(result["raw"])]
    print(samples, result["literal"], result["meaning"], result["error"])
    assert len(samples) == 5 and len(set(samples)) > 1
    assert (
        any(json.dumps(result["literal"], ensure_ascii=False) in sample for sample in samples) and not result["error"]
    )
