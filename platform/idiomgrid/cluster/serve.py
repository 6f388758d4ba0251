"""Hosts the judges for as long as this process wants them: for a run's judge steps, or for `idiomgrid serve`."""

import math
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from idiomgrid.cluster.connection import connect
from idiomgrid.cluster.replicas import Deployed, Handle, Hosting, deployed
from idiomgrid.errors import InputError
from idiomgrid.judges.base import Verdict
from idiomgrid.judges.engines import Engine, SharedModel, at_once, load_engine, sharing_models
from idiomgrid.pipeline.preflight import writable_store
from idiomgrid.pipeline.revisions import Revisions
from idiomgrid.plugins import PluginFiles
from idiomgrid.spec.judges import JUDGES, Judges, Replicas, VllmJudge
from idiomgrid.spec.scoring import Scoring
from idiomgrid.tasks import judging

_PROBE = """
import sys
try:
    import torch, vllm
except ImportError as error:
    sys.exit(f"{error}; install idiomgrid's `vllm` extra there, or name an interpreter with vLLM as its `python`")
if int(sys.argv[1]) > (seen := torch.cuda.device_count() if torch.cuda.is_available() else 0):
    sys.exit(f"its torch {torch.__version__} sees {seen} GPU(s); check the driver, and that torch is a CUDA build")
"""


class RemoteEngine(Engine):
    def __init__(self, handle: Handle, role: str) -> None:
        self._handle, self._role = handle, role

    async def judge(self, *case: str) -> Verdict:
        return JUDGES[self._role].verdict_type(**await self._handle.call("judge", self._role, *case))


def hosting_of(group: Mapping[str, Any], plugins: PluginFiles) -> Hosting:
    """For judges that share a model. The first gives it its name."""
    role, first = next(iter(group.items()))
    make, most = partial(_load, plugins, group), max(map(at_once, group.values()))
    gpus = first.replica_gpus if isinstance(first, VllmJudge) else 0
    return Hosting(role, f"the {role} judge", make, first.replicas or 1, first.max_replicas, first.cpus, gpus, most)


def _load(plugins: PluginFiles, group: Mapping[str, Any]) -> SharedModel:
    """The plug-ins come first, so that a replica has loaded them before it unpickles their settings."""
    return SharedModel(group)


def on_replicas(judges: Judges) -> list[dict[str, Any]]:
    return sharing_models({role: each for role, each in judges.by_role.items() if isinstance(each, Replicas)})


def engines_of(judges: Judges, handles: Mapping[str, Handle]) -> dict[str, Engine]:
    """An endpoint's engine only makes requests, so it needs no replica, and its key stays in this process."""
    remote = {role: RemoteEngine(handles[next(iter(group))], role) for group in on_replicas(judges) for role in group}
    return {role: remote.get(role) or load_engine(role, each) for role, each in judges.by_role.items()}


def _ask_replicas(pools: Sequence[judging.Pool], cost: dict[str, float]) -> None:
    first, host = pools[0], Deployed()
    if not isinstance(first.settings, Replicas):
        return judging.in_process(pools, cost)
    model = hosting_of({pool.role: pool.settings for pool in pools}, first.steps[0].plugins)
    if model.gpus and not (first.settings.replicas or model.max_replicas):
        # One for each GPU, but no more than the work fills. A replica whose GPU is taken joins when that is free.
        places = sum(int(node["Resources"].get("GPU", 0)) // math.ceil(model.gpus) for node in _live_nodes())
        filled = math.ceil(sum(len(pool.unjudged) / at_once(pool.settings) for pool in pools))
        model = replace(model, replicas=max(1, min(places, filled)))
    try:
        with deployed([model], host, first.judges.start_seconds, partial(first.progress().advance, 0, "starting")):
            handle = replace(host.handles[model.name], retries=first.judges.requests.retries)
            for pool in pools:
                pool.ask(RemoteEngine(handle, pool.role), model.max_replicas or model.replicas)
    finally:
        cost["gpu_hours"] = host.gpu_seconds / 3600


run_judge_steps = partial(judging.run_judge_steps, host=_ask_replicas)


def _live_nodes() -> list[dict[str, Any]]:
    return [node for node in ray.nodes() if node["Alive"]]


def judge_problems(judges: Judges, wait_for_nodes: bool) -> list[str]:
    """Judges start last, so what they lack would otherwise show only after all the training."""
    problems, nodes = [], _live_nodes()
    gpus = [node["Resources"].get("GPU", 0) for node in nodes]
    for role, judge in () if judges.url else (next(iter(each.items())) for each in on_replicas(judges)):
        if not isinstance(judge, VllmJudge):
            continue
        replicas, each = judge.replicas or 1, judge.replica_gpus
        if (each > max(gpus) or each * replicas > sum(gpus)) and not wait_for_nodes:
            problems.append(
                f"the {role} judge needs {replicas} replica(s) of {each:g} GPUs, but the cluster has {sum(gpus):g} "
                f"GPUs, at most {max(gpus):g} on a node. `--set judges={{}}` takes the small judges"
            )
        hosts = [node for node, has in zip(nodes, gpus, strict=True) if has >= each]
        places = [NodeAffinitySchedulingStrategy(node["NodeID"], soft=False) for node in hosts]
        probes = [_probe.options(scheduling_strategy=place).remote(judge.python, math.ceil(each)) for place in places]
        problems += [
            f"the {role} judge cannot run on {node['NodeManagerAddress']}: {fault}"
            for node, fault in zip(hosts, ray.get(probes), strict=True)
            if fault
        ]
    return problems


@ray.remote(num_cpus=0)
def _probe(python: str | None, gpus: int) -> str | None:
    """It reserves no GPU, which another job may hold for hours; Ray leaves the node's GPUs in its sight."""
    command = [python or sys.executable, "-c", _PROBE, str(gpus)]
    try:
        ended = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=600)
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"{command[0]} does not run ({type(error).__name__})"
    last_line = ended.stderr.strip().rpartition("\n")[2]
    return (last_line or f"{command[0]} ended with status {ended.returncode}") if ended.returncode else None


@contextmanager
def hosted(
    judges: Judges,
    scoring: Scoring | None = None,
    host: str = "127.0.0.1",
    port: int = 0,
    plugins: PluginFiles | None = None,
) -> Iterator[str]:
    """Gives the service's URL once the judges are ready, and frees them on exit. Port 0 is any free one.

    The routes are served from this process, and the models from Ray Serve replicas.
    """
    from idiomgrid.judges.guard import token_for
    from idiomgrid.judges.server import bound_socket, running
    from idiomgrid.judges.service import Service

    token = token_for(host, judges)
    with ExitStack() as stack:
        listener = stack.enter_context(bound_socket(host, port))
        remote = Deployed()
        if models := [hosting_of(group, plugins or PluginFiles()) for group in on_replicas(judges)]:
            stack.enter_context(connect())
            stack.enter_context(deployed(models, remote, judges.start_seconds))
        service = Service(judges, scoring or Scoring(), engines_of(judges, remote.handles), remote.is_ready)
        yield stack.enter_context(running(service.app(token), listener))


def pinned(judges: Judges, store: str) -> Judges:
    """With the revisions that a run on this store would ask for."""
    revisions = Revisions(writable_store(store), ask_hub=True)
    judges = revisions.pin(judges)
    if revisions.unavailable:
        raise InputError(*revisions.unavailable.values())
    return judges
