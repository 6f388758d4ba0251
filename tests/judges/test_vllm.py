"""A real vLLM, in the environment whose interpreter IDIOMGRID_TEST_VLLM names. docs/judges.md shows how to make one."""

import json
import os
import subprocess

import httpx
import psutil
import pytest

from idiomgrid.judges.chat import request_body
from idiomgrid.judges.engines.endpoint import ANSWERS
from idiomgrid.judges.engines.vllm import server_arguments
from idiomgrid.spec.judges import Endpoint, Judges

pytestmark = pytest.mark.optin

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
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
    sent = json.dumps([arguments, [request_body(endpoint, ["Well?"], schema) for schema in ANSWERS.values()]])
    subprocess.run([python, "-c", ASK_VLLM], input=sent, text=True, check=True)


def test_a_grid_is_judged_and_so_small_a_judge_is_marked_unreliable(judge, real_data, tmp_path):
    from idiomgrid.report.results import read_results
    from idiomgrid.store.artifacts import Store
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
