"""A real `llama-server` on the PATH, with the GGUF of SmolLM2-135M-Instruct in fp32 that IDIOMGRID_TEST_GGUF names."""

import os
import socket
import subprocess
from contextlib import suppress
from typing import Literal

import httpx
import pytest
from pydantic import BaseModel

from idiomgrid.api.backend import backend_of
from idiomgrid.api.model import Prompt
from idiomgrid.models.endpoint.model import EndpointModel
from idiomgrid.spec.endpoint import Endpoint
from idiomgrid.spec.generative import PromptLayout
from idiomgrid.spec.model import ModelEntry
from idiomgrid.store.artifacts import Store
from tests.endpoint.test_likelihood import local
from tests.grids import wait_until


class Verdict(BaseModel):
    colour: Literal["red", "green"]


@pytest.fixture
def url():
    gguf = os.environ.get("IDIOMGRID_TEST_GGUF") or pytest.skip("IDIOMGRID_TEST_GGUF names no model")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def is_up():
        with suppress(httpx.TransportError):
            return httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success

    options = ["--model", gguf, "--host", "127.0.0.1", "--port", str(port), "--threads", "1", "--offline"]
    with subprocess.Popen(["llama-server", *options]) as server:
        try:
            wait_until(is_up, 120)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


@pytest.mark.optin
def test_llama_cpp_answers_as_transformers_does_and_is_found_to_give_no_likelihoods(url, tmp_path):
    shot = Prompt(("The capital of France?",), "Answer in one word.", (("The capital of Italy?", "Rome"),))
    prompts = [shot, "Explain the idiom 'night owl' at length."]
    model = EndpointModel(Endpoint(base_url=url, model="m", seed=1, max_tokens=40), Store(tmp_path))
    found = model.generate(prompts, max_new_tokens=8)
    print(found, model.usage)
    assert [reply.cut_off for reply in found] == [False, True]
    assert found == local("HuggingFaceTB/SmolLM2-135M-Instruct", PromptLayout()).generate(prompts, max_new_tokens=8)
    assert isinstance(model.answers(["The colour of grass, as JSON?"], schema=Verdict)[0].parsed, Verdict)
    entry = ModelEntry(id="m", base_url=url)
    assert backend_of(entry).resolve(entry, Store(tmp_path), None, ask=True).likelihoods is False
