"""The chat judges on a real vLLM, in the environment whose interpreter IDIOMGRID_TEST_VLLM names."""

import json
import os
import re

import pytest

from idiomgrid.engine.scoring.judging import run_judge_steps
from idiomgrid.spec.judges import Judges
from idiomgrid.store.artifacts import Store
from tests.judges.steps import judge_step, read_verdicts

pytestmark = pytest.mark.optin


def test_the_judges_share_a_server_whose_replies_are_compact_and_fit_their_schemas(tmp_path, monkeypatch):
    python = os.environ.get("IDIOMGRID_TEST_VLLM") or pytest.skip("IDIOMGRID_TEST_VLLM names no interpreter with vLLM")
    monkeypatch.setenv("VLLM_CPU_KVCACHE_SPACE", "1")
    monkeypatch.setenv("VLLM_CPU_OMP_THREADS_BIND", "nobind")
    settings = {
        "engine": "vllm",
        "model": "HuggingFaceTB/SmolLM2-135M-Instruct",
        "arguments": ["--enforce-eager", "--dtype=float32"],
        "python": python,
        "gpus": 0,
        "max_model_len": 1024,
        "max_tokens": 96,
    }
    judges, store = Judges(tone=settings, iv=settings | {"samples": 3}), Store(tmp_path)
    texts = ["Literally: an owl of the night. Meaning: Someone who stays up late."]
    steps = [judge_step(store, judges, role, texts) for role in ("tone", "iv", "meaning")]
    assert dict(run_judge_steps(steps, store)) == dict.fromkeys(steps)
    [tone], [iv], [meaning] = (read_verdicts(store, step) for step in steps)
    raws = [tone["raw"], *json.loads(iv["raw"]), meaning["raw"]]
    replies = [json.loads(raw)["choices"][0]["message"]["content"] for raw in raws]
    print(replies)
    assert len(replies) == 5 and all(re.match(r'{"\w+":\S', reply) for reply in replies)
    assert not (tone["error"] or iv["error"] or meaning["error"]) and meaning["score"] == meaning["same"]
