"""Judges on a real Ray Serve, which also hosts someone else's application."""

import asyncio
import json
import os
import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import httpx
import psutil
import pytest
import yaml

from idiomgrid.errors import StepError
from idiomgrid.judges.client import ask_service, check_service
from idiomgrid.judges.engines import load_engine
from idiomgrid.judges.server import bound_socket
from idiomgrid.models.endpoint.http import wait_for
from idiomgrid.plugins import PluginFile, PluginFiles
from idiomgrid.spec.judges import JUDGES, Judges
from idiomgrid.store.artifacts import Store
from tests.judges.scripted import faithful, scripted_endpoint
from tests.judges.steps import LOCAL_JUDGE, judge_step, read_verdicts

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
GPUS = 2
TEXTS = ["".join(random.Random(n).choices("abcdefgh ", k=12)).strip() for n in range(100)]


@pytest.fixture(scope="module")
def judges(tmp_path_factory):
    from tests import tiny

    tone = {"model": tiny.nli(tmp_path_factory.mktemp("nli")), "threshold": 0.95, "cpus": 1}
    return Judges(tone=tone, iv=None, meaning=None)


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
    with pytest.MonkeyPatch.context() as patch, ExitStack() as stack:
        patch.setenv("RAY_SERVE_PROXY_READY_CHECK_TIMEOUT_S", "60")
        # Logical GPUs, which the stand-in for vLLM only holds.
        patch.setenv("RAY_OVERRIDE_RESOURCES", json.dumps({"GPU": GPUS}))
        stack.enter_context(connect())
        base_url = stack.enter_context(scripted_endpoint(faithful))
        with bound_socket("127.0.0.1", 0) as probe:
            port = probe.getsockname()[1]
        serve.start(http_options={"host": "127.0.0.1", "port": port})
        changes = {"judges.iv": None, "judges.tone": {"engine": "openai", "base_url": base_url, "model": "scripted"}}
        changes["judges.meaning"] = None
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


def verdicts_from(url, judges, role, texts, on_batch=lambda: None):
    verdicts = {}

    async def keep(batch):
        verdicts.update({text: verdict for (text,), verdict in batch.items()})
        on_batch()

    wait_for(lambda: ask_service(url, judges, JUDGES[role], [(text,) for text in texts], keep))
    return verdicts


@pytest.fixture
def stand_in(tmp_path):
    """Settings of a vLLM judge whose interpreter starts a scripted server, and the file of those processes' ids."""
    python, pids = tmp_path / "python", tmp_path / "pids"
    python.write_text(f'#!/bin/sh\necho $$ >> {pids}\ncd {ROOT}\nexec {sys.executable} -m tests.judges.scripted "$@"\n')
    python.chmod(0o755)
    return {"engine": "vllm", "python": str(python)}, pids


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


def test_the_small_meaning_judge_gives_the_same_verdicts_on_a_replica(standing, judges, tmp_path):
    from idiomgrid.cluster.serve import hosted
    from tests import tiny

    models = {"model": judges.tone.model, "encoder": tiny.bert(tmp_path / "encoder")}
    own = Judges(tone=None, iv=None, meaning=models | {"cpus": 1})
    pairs = list(zip(TEXTS[:5], TEXTS[5:10], strict=True))
    items = [{"prediction": prediction, "meaning": gold} for prediction, gold in pairs]
    with hosted(own) as url:
        results = httpx.post(f"{url}/v1/meaning", json={"items": items}, timeout=300).json()["results"]
        assert len(replicas("meaning")) == 1
    engine = load_engine("meaning", own.meaning)
    expected = [asyncio.run(engine.judge(*pair, "", "")) for pair in pairs]
    assert [result["score"] for result in results] == pytest.approx([one.score for one in expected], abs=1e-4)
    assert [result["raw"] for result in results] == [one.raw for one in expected]
    assert len({one.raw for one in expected}) == 5, "or mixing verdicts up would go unnoticed"


def test_killing_the_only_replica_loses_no_verdict(url, judges, expected):
    import ray

    [victim] = alive = replicas("tone")

    def kill_once():
        if alive:
            ray.kill(ray.get_actor(**alive.pop()))

    verdicts = verdicts_from(url, judges, "tone", TEXTS, kill_once)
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


def test_an_engine_process_is_replaced_when_it_dies_and_never_outlives_its_replica(standing, stand_in):
    import ray

    from idiomgrid.cluster.serve import hosted

    settings, pids = stand_in
    # Without the client's retries, which a run that hosts its own judges does not have.
    judges = Judges(tone=None, iv=settings | {"gpus": 0}, requests={"retries": 0})

    def engines():
        return [pid for pid in map(int, pids.read_text().split()) if is_running(pid)]

    with hosted(judges) as url:
        for kill in (lambda: psutil.Process(*engines()).kill(), lambda: ray.kill(ray.get_actor(**replicas("iv")[0]))):
            kill()
            assert verdicts_from(url, judges, "iv", ["owl | late"])["owl | late"].meaning == "late"
            assert len(engines()) == 1
    assert (len(pids.read_text().split()), engines()) == (3, [])


def test_a_run_judges_on_every_gpu_across_cells_and_records_the_time(standing, stand_in, tmp_path):
    import ray

    from idiomgrid.cluster.serve import run_judge_steps

    settings, pids = stand_in
    judges, store = Judges(tone=None, iv=settings | {"concurrency": 2, "samples": 1}), Store(tmp_path / "store")
    cells = [[f"{cell} {n} | Fear" if n % 2 else f"{cell} {n} | late" for n in range(60)] for cell in "ab"]
    steps = [judge_step(store, judges, role, texts) for texts in cells for role in ("iv", "meaning")]
    started = time.monotonic()
    assert dict(run_judge_steps(steps, store)) == dict.fromkeys(steps)
    most_hours = GPUS * (time.monotonic() - started) / 3600

    assert [f"{row['literal']} | {row['meaning']}" for row in read_verdicts(store, steps[2])] == cells[1]
    assert [row["same"] for row in read_verdicts(store, steps[3])] == [False, True] * 30
    servers = list(map(int, pids.read_text().split()))
    assert len(servers) == GPUS, "one for each GPU, whatever the number of cells and of judges on its model"
    assert not any(map(is_running, servers))
    until(lambda: ray.available_resources().get("GPU") == GPUS)
    assert most_hours / 8 < sum(store.manifest(step.key).meta["gpu_hours"] for step in steps) < most_hours

    again = judge_step(store, judges, "iv", cells[0][::-1])
    assert dict(run_judge_steps([again], store)) == {again: None}
    assert (len(pids.read_text().split()), store.manifest(again.key).meta.get("gpu_hours")) == (GPUS, None)


def test_a_judge_that_cannot_start_leaves_its_steps_partial_and_the_others_whole(standing, tmp_path):
    from idiomgrid.cluster.serve import run_judge_steps

    store = Store(tmp_path)
    with scripted_endpoint(faithful) as base_url:
        tone = {"engine": "openai", "base_url": base_url, "model": "scripted"}
        judges = Judges(tone=tone, iv={"engine": "vllm", "tensor_parallel": 99})
        lost, fine = (judge_step(store, judges, role, ["Fear"]) for role in ("iv", "tone"))
        outcomes = dict(run_judge_steps([lost, fine], store))
    assert isinstance(outcomes[lost], StepError) and outcomes[fine] is None
    assert "need 99 GPU" in read_verdicts(store, lost)[0]["error"] and not store.has(lost.key)
    assert read_verdicts(store, fine)[0]["tones"] == ["Fear"] and store.has(fine.key)


@pytest.mark.parametrize(
    ("modules", "settings", "problem"),
    [
        (["torch", "vllm"], {"gpus": 0}, None),
        (["torch"], {"gpus": 0}, "No module named 'vllm'"),
        (["torch", "vllm"], {}, "sees 0 GPU"),
        (["torch", "vllm"], {"tensor_parallel": 3}, "the cluster has 2 GPUs"),
        ([], {"python": "/no/such/python"}, "does not run"),
    ],
)
def test_the_preflight_tries_the_judges_interpreter_on_its_node(standing, tmp_path, modules, settings, problem):
    from idiomgrid.cluster.serve import judge_problems

    for name in modules:
        (tmp_path / f"{name}.py").write_text("__version__ = '1'\nclass cuda:\n    is_available = lambda: False\n")
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\nPYTHONPATH={tmp_path} exec {sys.executable} -S "$@"\n')
    python.chmod(0o755)
    found = judge_problems(Judges(iv={"engine": "vllm", "python": str(python)} | settings), wait_for_nodes=False)
    assert [problem in each for each in found] == [True] * bool(problem)


def test_a_users_judge_reaches_its_replica(standing, tmp_path):
    from idiomgrid.cluster.serve import run_judge_steps

    plugins = PluginFiles((PluginFile("length.py", LOCAL_JUDGE),))
    plugins.load()
    try:
        store = Store(tmp_path)
        step = replace(judge_step(store, Judges(), "length", ["a b c", "a"]), plugins=plugins)
        assert dict(run_judge_steps([step], store)) == {step: None}
    finally:
        PluginFiles().load()
    rows = read_verdicts(store, step)
    assert [row["words"] for row in rows] == [3, 1] and rows[0]["raw"] != str(os.getpid())


def test_nothing_is_deployed_while_another_job_holds_the_lock(standing, monkeypatch):
    from idiomgrid.cluster import replicas
    from idiomgrid.cluster.serve import hosted

    before = applications()
    with replicas._lock() as locked:
        monkeypatch.setattr(replicas, "LOCK_SECONDS", 1)
        with pytest.raises(StepError, match="another job"), hosted(Judges(tone=None, meaning=None)):
            pass
    assert locked and applications() == before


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
