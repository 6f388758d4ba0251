"""Judges as Ray Serve deployments, which live no longer than the job that wants them."""

import asyncio
import logging
import os
import threading
import time
import uuid
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import ray
from ray import serve
from ray.util import placement_group, placement_group_table, remove_placement_group
from tenacity import retry, retry_if_exception_type, stop_after_attempt, wait_fixed

from idiomgrid.cluster.connection import is_embedded
from idiomgrid.errors import StepError
from idiomgrid.judges.engines import load_engine
from idiomgrid.judges.verdicts import UnavailableError, Verdict
from idiomgrid.spec.judges import Judges, Replicas, Role, VllmJudge

logger = logging.getLogger(__name__)

MOST_THREADS = 8


class Replica:
    def __init__(self, role: Role, judge: Any, watch_owner: Callable[[], None] | None) -> None:
        if watch_owner:
            threading.Thread(target=watch_owner, daemon=True).start()
        os.environ["OMP_NUM_THREADS"] = str(int(judge.cpus) or min(MOST_THREADS, int(_node_cpus()) or 1))
        self._engine = load_engine(role, judge)

    async def judge(self, text: str) -> Verdict:
        return await self._engine.judge(text)

    def check_health(self) -> None:
        if check := getattr(self._engine, "check", None):
            check()

    def __del__(self) -> None:
        if close := getattr(getattr(self, "_engine", None), "close", None):
            close()


class RemoteEngine:
    def __init__(self, handle: Any) -> None:
        self._handle = handle

    @retry(
        retry=retry_if_exception_type(UnavailableError), stop=stop_after_attempt(3), wait=wait_fixed(1), reraise=True
    )
    async def judge(self, text: str) -> Verdict:
        """Serve does not repeat a call whose replica died."""
        response = self._handle.judge.remote(text)
        try:
            return await response
        except (ray.exceptions.RayActorError, serve.exceptions.RayServeException, UnavailableError) as error:
            raise UnavailableError("its replica was lost") from error
        except ray.exceptions.RayTaskError as error:
            raise UnavailableError(repr(error.cause)) from error
        except asyncio.CancelledError:
            response.cancel()
            raise


def with_replicas(judges: Judges) -> dict[Role, Replicas]:
    return {role: judge for role, judge in judges.by_role.items() if isinstance(judge, Replicas)}


def deployment(role: Role, judge: Replicas, watch_owner: Callable[[], None] | None = None) -> Any:
    at_once = -(-judge.concurrency // judge.samples) if isinstance(judge, VllmJudge) else 2
    scaling: dict[str, Any] = {"num_replicas": judge.replicas}
    if judge.max_replicas:
        limits = {"min_replicas": judge.replicas, "max_replicas": judge.max_replicas}
        scaling = {"autoscaling_config": limits | {"target_ongoing_requests": at_once / 2}}
    return serve.deployment(
        Replica,
        name=role,
        ray_actor_options={"num_cpus": judge.cpus, "num_gpus": _gpus(judge)},
        max_ongoing_requests=at_once,
        max_constructor_retry_count=1,
        health_check_period_s=2,
        graceful_shutdown_wait_loop_s=0.1,
        logging_config={"enable_access_log": False},
        **scaling,
    ).bind(role, judge, watch_owner)


def are_ready(apps: Collection[str]) -> bool:
    """Whether each deployment of these applications has a replica that can answer."""
    live = serve.status().applications
    return all(
        name in live and all(each.replica_states.get("RUNNING") for each in live[name].deployments.values())
        for name in apps
    )


@contextmanager
def deployed(judges: Judges) -> Iterator[tuple[dict[Role, RemoteEngine], Callable[[], bool]]]:
    """An engine for each judge that needs replicas, and a check that they are ready.

    The applications have no route: Serve's proxy belongs to the whole cluster, and we do not choose its address.
    """
    wanted = with_replicas(judges)
    _check_gpus(wanted)
    logging.getLogger("ray.serve").setLevel(logging.ERROR)
    apps = {role: f"idiomgrid-{role}-{uuid.uuid4().hex[:8]}" for role in wanted}
    names = list(apps.values())
    # Serve's applications outlive a job that is killed, but its placement groups do not.
    lease = placement_group([{"memory": 1}])
    watch_owner = partial(_remove_when_orphaned, lease, names)
    targets = [serve.RunTarget(deployment(role, wanted[role], watch_owner), apps[role], None) for role in wanted]
    try:
        with _alone():
            serve.start(proxy_location="Disabled")
            handles = serve.run_many(targets, wait_for_applications_running=False)
        _wait_until_running(apps, judges.start_seconds)
        yield dict(zip(wanted, map(RemoteEngine, handles), strict=True)), partial(are_ready, names)
    finally:
        _remove(names)
        remove_placement_group(lease)


def _gpus(judge: Replicas) -> float:
    return judge.replica_gpus if isinstance(judge, VllmJudge) else 0


def _node_cpus() -> float:
    here = ray.get_runtime_context().get_node_id()
    return next(node["Resources"].get("CPU", 0) for node in ray.nodes() if node["NodeID"] == here)


def _check_gpus(wanted: Mapping[Role, Replicas]) -> None:
    needed = sum(_gpus(judge) * judge.replicas for judge in wanted.values())
    if needed > (present := ray.cluster_resources().get("GPU", 0)):
        shortfall = f"the judges need {needed:g} GPU(s), and the cluster has {present:g}"
        if is_embedded():
            raise StepError(f"{shortfall}. Use the CPU judges (engines nli and qa), an endpoint, or judges.url")
        logger.warning("%s; waiting for it to grow", shortfall)


def _wait_until_running(apps: Mapping[Role, str], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    for role, name in apps.items():
        while (app := serve.status().applications[name]).status != "RUNNING":
            reason = "".join(each.message for each in app.deployments.values()) or app.message
            if app.status == "DEPLOY_FAILED":
                raise StepError(f"the {role} judge could not start: {reason}")
            if time.monotonic() > deadline:
                raise StepError(f"the {role} judge did not start within judges.start_seconds ({seconds:g}). {reason}")
            time.sleep(0.25)


def _remove(apps: Collection[str]) -> None:
    """On a shared cluster Serve goes too if nobody else uses it, since its lack of a proxy would bind its next user."""
    with _alone():
        status = serve.status()
        if is_embedded() or status.proxies or status.applications.keys() - set(apps):
            for name in status.applications.keys() & set(apps):
                serve.delete(name)
        else:
            serve.shutdown()


def _remove_when_orphaned(lease: Any, apps: Collection[str]) -> None:
    while placement_group_table(lease)["state"] != "REMOVED":
        time.sleep(2)
    _remove(apps)


@contextmanager
def _alone() -> Iterator[None]:
    """A lock over the cluster, so that one job does not stop Serve as another deploys: only one can hold most of
    the head's marker resource, and Ray takes it back from a holder that dies."""
    lock = placement_group([{"node:__internal_head__": 0.6}])
    try:
        lock.wait(120)
        yield
    finally:
        remove_placement_group(lock)
