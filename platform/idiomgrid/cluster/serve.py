"""Hosts the judges for as long as this process wants them: for a run's judge steps, or for `idiomgrid serve`."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import ray

from idiomgrid.api.judge import Verdict
from idiomgrid.cluster.connection import connect, live_nodes
from idiomgrid.cluster.hosted import vllm_problems
from idiomgrid.cluster.replicas import Deployed, Handle, Hosting, deployed
from idiomgrid.engine.scoring import judging
from idiomgrid.errors import InputError
from idiomgrid.judges.engines import JudgeEngine, SharedModel, at_once, load_engine, sharing_models
from idiomgrid.pipeline.preflight import writable_store
from idiomgrid.pipeline.revisions import Revisions
from idiomgrid.plugins import PluginFiles
from idiomgrid.spec.judges import JUDGES, Judges, Replicas, VllmJudge
from idiomgrid.spec.scoring import Scoring


class RemoteEngine(JudgeEngine):
    def __init__(self, handle: Handle, role: str) -> None:
        self._handle, self._role = handle, role

    async def judge(self, *case: str) -> Verdict:
        return JUDGES[self._role].verdict_type(**await self._handle.call("judge", self._role, *case))


def hosting_of(group: Mapping[str, Any], plugins: PluginFiles, free_gpus: float = 0) -> Hosting:
    """For judges that share a model. The first gives it its name. By default a small one takes only free GPUs."""
    role, first = next(iter(group.items()))
    gpus = first.replica_gpus if isinstance(first, VllmJudge) else first.gpus
    if gpus is None:
        most_replicas = first.max_replicas or first.replicas or 1
        gpus = 1 if free_gpus >= most_replicas else 0
        if not gpus:
            # Ray leaves a node's GPUs in the sight of a replica that has reserved none.
            group = {name: each.model_copy(update={"gpus": 0}) for name, each in group.items()}
    make, most = partial(_load, plugins, group), max(map(at_once, group.values()))
    return Hosting(role, f"the {role} judge", make, first.replicas or 1, first.max_replicas, first.cpus, gpus, most)


def _load(plugins: PluginFiles, group: Mapping[str, Any]) -> SharedModel:
    """The plug-ins come first, so that a replica has loaded them before it unpickles their settings."""
    return SharedModel(group)


def on_replicas(judges: Judges) -> list[dict[str, Any]]:
    return sharing_models({role: each for role, each in judges.by_role.items() if isinstance(each, Replicas)})


def engines_of(judges: Judges, handles: Mapping[str, Handle]) -> dict[str, JudgeEngine]:
    """An endpoint's engine only makes requests, so it needs no replica, and its key stays in this process."""
    remote = {role: RemoteEngine(handles[next(iter(group))], role) for group in on_replicas(judges) for role in group}
    return {role: remote.get(role) or load_engine(role, each) for role, each in judges.by_role.items()}


def _ask_replicas(pools: Sequence[judging.Pool], cost: dict[str, float]) -> None:
    first, host = pools[0], Deployed()
    if not isinstance(first.settings, Replicas):
        return judging.in_process(pools, cost)
    group = {pool.role: pool.settings for pool in pools}
    model = hosting_of(group, first.steps[0].plugins, ray.available_resources().get("GPU", 0))
    if isinstance(first.settings, VllmJudge) and model.gpus and not (first.settings.replicas or model.max_replicas):
        # One for each GPU, but no more than the work fills. A replica whose GPU is taken joins when that is free.
        places = sum(int(node.get("GPU", 0)) // math.ceil(model.gpus) for node in live_nodes())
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


def judge_problems(judges: Judges, wait_for_nodes: bool) -> list[str]:
    """Judges start last, so what they lack would otherwise show only after all the training."""
    problems = []
    for group in [] if judges.url else on_replicas(judges):
        role, judge = next(iter(group.items()))
        if isinstance(judge, VllmJudge):
            found = vllm_problems(f"the {role} judge", judge, judge.replicas or 1, wait_for_nodes)
            problems += [f"{problem}. `--set judges={{}}` takes the small judges" for problem in found]
        elif (judge.gpus or 0) * (judge.replicas or 1) > ray.cluster_resources().get("GPU", 0) and not wait_for_nodes:
            problems.append(f"judges.{role}.gpus: the cluster has too few GPUs")
    return problems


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
        models = [hosting_of(group, plugins or PluginFiles()) for group in on_replicas(judges)]
        if models:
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
