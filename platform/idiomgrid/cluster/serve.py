"""Hosts the judges for as long as this process wants them: for a run's judge steps, or for `idiomgrid serve`."""

import math
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, cast

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from idiomgrid.cluster.connection import connect
from idiomgrid.cluster.replicas import Deployed, at_once, deployed, gpus_of, sharing_models, with_replicas
from idiomgrid.errors import InputError
from idiomgrid.judges.engines import load_engine
from idiomgrid.judges.verdicts import Engine
from idiomgrid.pipeline.preflight import writable_store
from idiomgrid.pipeline.revisions import Revisions
from idiomgrid.spec.judges import Judges, Replicas, Role, VllmJudge, hosting
from idiomgrid.spec.scoring import Scoring
from idiomgrid.store.artifacts import Store
from idiomgrid.store.steps import Step, run_step
from idiomgrid.tasks.judging import Judging, Pool

_PROBE = """
import sys
try:
    import torch, vllm
except ImportError as error:
    sys.exit(f"{error}; install idiomgrid's `vllm` extra there, or name an interpreter with vLLM as its `python`")
if int(sys.argv[1]) > (seen := torch.cuda.device_count() if torch.cuda.is_available() else 0):
    sys.exit(f"its torch {torch.__version__} sees {seen} GPU(s); check the driver, and that torch is a CUDA build")
"""


def run_judge_steps(steps: Sequence[Step], store: Store) -> Iterator[tuple[Step, Exception | None]]:
    """Gives each step's outcome. One model at a time takes all its work, over all cells, so one GPU is enough.

    The steps of a judge that fails are published as partial, so that the scores which need no judge are written.
    """
    pools: dict[Judges, Pool] = {}
    for step in steps:
        judges = cast(Judging, step.settings).judges
        try:
            # Another job on this store may have made it meanwhile.
            if not store.has(step.key):
                pools.setdefault(judges, Pool(judges, store)).add(step)
                continue
        except Exception as error:
            yield step, error
        else:
            yield step, None
    for group in _on_one_model([pool for pool in pools.values() if pool.steps]):
        failure = None
        try:
            _judge(group)
        except Exception as error:
            failure = error
        for pool in group:
            if failure:
                pool.give_up((str(failure) or repr(failure)).partition("\n")[0])
            for step in pool.steps:
                try:
                    run_step(step, store, pool)
                except Exception as error:
                    yield step, failure or error
                else:
                    yield step, failure if any(verdict.error for _, verdict in pool.verdicts(step)) else None


def _on_one_model(pools: Sequence[Pool]) -> list[list[Pool]]:
    groups: list[list[Pool]] = []
    for pool in pools:
        for group in groups:
            if all(_can_share(pool, other) for other in group):
                group.append(pool)
                break
        else:
            groups.append([pool])
    return groups


def _can_share(one: Pool, other: Pool) -> bool:
    same_model = hosting(one.judge) == hosting(other.judge) and one.judges.only() == other.judges.only()
    return same_model and one.role != other.role


def _judge(group: Sequence[Pool]) -> None:
    for pool in group:
        pool.look_up()
    if not (pools := [pool for pool in group if pool.unjudged]):
        return
    first, started, host = pools[0], time.monotonic(), None
    try:
        if first.judges.url or not isinstance(first.judge, Replicas):
            for pool in pools:
                pool.ask()
            return
        replicas = first.judge.replicas or _replicas_for(pools)
        sized = {str(pool.role): pool.judge.model_copy(update={"replicas": replicas}) for pool in pools}
        host, starting = Deployed(), first.progress()
        with deployed(first.judges.model_copy(update=sized), host, lambda: starting.advance(0, "starting the judge")):
            for pool in pools:
                pool.ask(host.engines[pool.role], at_once(pool.judge) * (first.judge.max_replicas or replicas))
    finally:
        cost = {"seconds": time.monotonic() - started, "gpu_hours": host.gpu_seconds / 3600 if host else 0.0}
        for pool in pools:
            share = _requests(pool) / sum(map(_requests, pools))
            pool.cost = {name: share * whole for name, whole in cost.items()}


def _requests(pool: Pool) -> int:
    return len(pool.unjudged) * getattr(pool.judge, "samples", 1)


def _replicas_for(pools: Sequence[Pool]) -> int:
    """One for each GPU, but no more than the work fills. A replica whose GPU is taken joins when that is free."""
    judge = pools[0].judge
    if not isinstance(judge, VllmJudge) or not judge.replica_gpus or judge.max_replicas:
        return 1
    places = sum(int(node["Resources"].get("GPU", 0)) // math.ceil(judge.replica_gpus) for node in _live_nodes())
    return max(1, min(places, math.ceil(sum(map(_requests, pools)) / judge.concurrency)))


def _live_nodes() -> list[dict[str, Any]]:
    return [node for node in ray.nodes() if node["Alive"]]


def judge_problems(judges: Judges, wait_for_nodes: bool) -> list[str]:
    """Judges start last, so what they lack would otherwise show only after all the training."""
    problems, nodes = [], _live_nodes()
    gpus = [node["Resources"].get("GPU", 0) for node in nodes]
    for role, judge in () if judges.url else (next(iter(each.items())) for each in sharing_models(judges)):
        if not isinstance(judge, VllmJudge):
            continue
        replicas, each = judge.replicas or 1, gpus_of(judge)
        if (each > max(gpus) or each * replicas > sum(gpus)) and not wait_for_nodes:
            problems.append(
                f"the {role} judge needs {replicas} replica(s) of {each:g} GPUs, but the cluster has {sum(gpus):g} "
                f"GPUs, at most {max(gpus):g} on a node. `--set judges={{}}` takes the CPU judges"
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
def hosted(judges: Judges, scoring: Scoring | None = None, host: str = "127.0.0.1", port: int = 0) -> Iterator[str]:
    """Gives the service's URL once the judges are ready, and frees them on exit. Port 0 is any free one.

    The routes are served from this process, and the models from Ray Serve replicas.
    """
    from idiomgrid.judges.guard import token_for
    from idiomgrid.judges.server import bound_socket, running
    from idiomgrid.judges.service import Service

    token = token_for(host, judges)
    with ExitStack() as stack:
        listener = stack.enter_context(bound_socket(host, port))
        engines, remote = endpoint_engines(judges), Deployed()
        if with_replicas(judges):
            stack.enter_context(connect())
            stack.enter_context(deployed(judges, remote))
        service = Service(judges, scoring or Scoring(), engines | remote.engines, remote.is_ready)
        yield stack.enter_context(running(service.app(token), listener))


def endpoint_engines(judges: Judges) -> dict[Role, Engine]:
    """These only make requests, so they need no replica, and their keys stay in this process."""
    elsewhere = with_replicas(judges)
    return {role: load_engine(role, judge) for role, judge in judges.by_role.items() if role not in elsewhere}


def pinned(judges: Judges, store: str) -> Judges:
    """With the revisions that a run on this store would ask for."""
    revisions = Revisions(writable_store(store), ask_hub=True)
    judges = revisions.pin(judges)
    if revisions.unavailable:
        raise InputError(*revisions.unavailable.values())
    return judges
