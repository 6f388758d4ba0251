"""Judges on a real Ray Serve, which also hosts someone else's application."""

import asyncio
import os
import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import patch

import httpx
import psutil
import pytest
import yaml

from idiomgrid.errors import StepError
from idiomgrid.judges.client import ask_service, check_service
from idiomgrid.judges.engines import load_engine
from idiomgrid.judges.server import bound_socket
from idiomgrid.spec.judges import Judges
from tests.judges.scripted import faithful, scripted_endpoint

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
TEXTS = ["".join(random.Random(n).choices("abcdefgh ", k=12)).strip() for n in range(100)]


@pytest.fixture(scope="module")
def judges(tmp_path_factory):
    from tests import tiny

    return Judges(tone={"model": tiny.nli(tmp_path_factory.mktemp("nli")), "threshold": 0.95, "cpus": 1}, iv=None)


@pytest.fixture(scope="module")
def expected(judges):
    engine = load_engine("tone", judges.tone)
    tones = {text: asyncio.run(engine.judge(text)).tones for text in TEXTS}
    assert len(set(map(tuple, tones.values()))) > 5, "or mixing verdicts up would go unnoticed"
    return tones


@pytest.fixture(scope="module")
def standing():
    """The application of clusters/judges.yaml, behind Serve's proxy, with an endpoint as its judge."""
    from ray import serve
    from ray._common.utils import import_attr
    from ray.serve.schema import ServeDeploySchema

    from idiomgrid.cluster.connection import connect
    from idiomgrid.cluster.deploy import Arguments

    file = ROOT / "clusters" / "judges.yaml"
    [app] = ServeDeploySchema(**yaml.safe_load(file.read_text())).applications
    # On a busy machine Serve would give up on its proxy before that has imported its modules.
    patient = patch.dict(os.environ, RAY_SERVE_PROXY_READY_CHECK_TIMEOUT_S="60")
    with patient, connect(), scripted_endpoint(faithful) as base_url:
        with bound_socket("127.0.0.1", 0) as probe:
            port = probe.getsockname()[1]
        serve.start(http_options={"host": "127.0.0.1", "port": port})
        changes = {"judges.iv": None, "judges.tone": {"engine": "openai", "base_url": base_url, "model": "scripted"}}
        serve.run(import_attr(app.import_path)(Arguments(**app.args | {"set": changes})), name=app.name)
        yield f"http://127.0.0.1:{port}"
        serve.shutdown()


@pytest.fixture(scope="module")
def url(standing, judges):
    from idiomgrid.cluster.serve import hosted

    with hosted(judges) as url:
        yield url


def applications():
    from ray import serve

    return set(serve.status().applications)


def replicas(role):
    import ray

    return [actor for actor in ray.util.list_named_actors(all_namespaces=True) if f"#{role}#" in actor["name"]]


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def until(condition):
    for _ in range(600):
        if condition():
            return
        time.sleep(0.2)
    pytest.fail("it never happened")


def test_500_requests_from_32_clients_get_right_answers(url, judges, expected):
    check_service(url, judges)
    texts = TEXTS * 5
    with httpx.Client(base_url=url, timeout=300, trust_env=False) as client, ThreadPoolExecutor(32) as clients:
        assert client.get("/health").status_code == 200
        responses = list(clients.map(lambda text: client.post("/v1/idio-tone", json={"explanation": text}), texts))
    assert [response.json()["tones"] for response in responses] == [expected[text] for text in texts]


def test_killing_the_only_replica_loses_no_verdict(url, judges, expected):
    import ray

    [victim], batches = replicas("tone"), []

    def keep(batch):
        batches.append(batch)
        if len(batches) == 1:
            ray.kill(ray.get_actor(**victim))

    verdicts = ask_service(url, judges, "tone", TEXTS, keep)
    assert {text: verdict.tones for text, verdict in verdicts.items()} == expected
    assert len(replicas("tone")) == 1 and replicas("tone") != [victim]


def test_a_judge_that_cannot_start_says_why_and_disturbs_nobody(standing, url):
    from idiomgrid.cluster.serve import hosted

    before = applications()
    broken = Judges(tone=None, iv={"engine": "vllm", "gpus": 0, "python": "false"})
    with pytest.raises(StepError, match=r"(?s)iv judge could not start.*vLLM did not start"), hosted(broken):
        pass
    with pytest.raises(StepError, match="need 99 GPU"), hosted(Judges(iv={"engine": "vllm", "tensor_parallel": 99})):
        pass
    assert applications() == before
    assert httpx.get(f"{url}/health").status_code == httpx.get(f"{standing}/health").status_code == 200
    assert httpx.post(f"{standing}/v1/idio-tone", json={"explanation": "Fear", "tones": ["Fear"]}).json()["score"] == 1


def test_an_engine_process_is_replaced_when_it_dies_and_never_outlives_its_replica(standing, tmp_path):
    import ray

    from idiomgrid.cluster.serve import hosted

    python, pids = tmp_path / "python", tmp_path / "pids"
    python.write_text(f'#!/bin/sh\necho $$ >> {pids}\ncd {ROOT}\nexec {sys.executable} -m tests.judges.scripted "$@"\n')
    python.chmod(0o755)
    judges = Judges(tone=None, iv={"engine": "vllm", "gpus": 0, "python": str(python)})

    def engines():
        return [pid for pid in map(int, pids.read_text().split()) if is_running(pid)]

    with hosted(judges) as url:
        for kill in (lambda: psutil.Process(*engines()).kill(), lambda: ray.kill(ray.get_actor(**replicas("iv")[0]))):
            kill()
            assert ask_service(url, judges, "iv", ["owl | late"], lambda batch: None)["owl | late"].meaning == "late"
            assert len(engines()) == 1
    assert (len(pids.read_text().split()), engines()) == (3, [])


def test_replicas_free_their_resources_when_their_job_is_gone(url):
    import ray
    from ray.util.placement_group import PlacementGroup

    assert ray.available_resources().get("CPU", 0) < ray.cluster_resources()["CPU"]
    # What Ray does to the placement groups of a job that dies.
    for name in ray.util.placement_group_table():
        ray.util.remove_placement_group(PlacementGroup(ray.PlacementGroupID.from_hex(name)))
    until(lambda: applications() == {"idiomgrid-judges"})
    until(lambda: ray.available_resources().get("CPU") == ray.cluster_resources()["CPU"])
    assert httpx.get(f"{url}/health").status_code == 503
