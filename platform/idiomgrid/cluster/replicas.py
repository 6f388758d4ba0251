"""Models as Ray Serve deployments, which live no longer than the job that wants them."""

import asyncio
import logging
import os
import threading
import time
import uuid
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import ray
from ray import serve
from ray.util import placement_group, placement_group_table, remove_placement_group
from tenacity import AsyncRetrying, retry_if_exception_type, stop_after_attempt, wait_exponential

from idiomgrid.cluster.connection import is_embedded
from idiomgrid.errors import StepError
from idiomgrid.models.endpoint.http import UnavailableError

logger = logging.getLogger(__name__)

MOST_THREADS = 8
METER_SECONDS = 1.0
LOCK_SECONDS = 120
_LOST = (ray.exceptions.RayActorError, serve.exceptions.RayServeException, UnavailableError)


@dataclass(frozen=True)
class Hosting:
    name: str
    label: str
    """For messages, such as "the meaning judge"."""
    make: Callable[[], Any]
    """Runs in each replica. Gives an object with async methods for callers, and with `check` and `close`."""
    replicas: int = 1
    max_replicas: int | None = None
    cpus: float = 0
    gpus: float = 0
    at_once: int = 4
    """How many calls keep one replica busy."""


class Replica:
    _model: Any = None

    def __init__(self, hosting: Hosting, watch_owner: Callable[[], None] | None) -> None:
        if watch_owner:
            threading.Thread(target=watch_owner, daemon=True).start()
        os.environ["OMP_NUM_THREADS"] = str(int(hosting.cpus) or min(MOST_THREADS, int(_node_cpus()) or 1))
        self._model = hosting.make()

    async def call(self, method: str, *arguments: Any) -> Any:
        return await getattr(self._model, method)(*arguments)

    def check_health(self) -> None:
        self._model.check()

    def __del__(self) -> None:
        if self._model:
            self._model.close()


@dataclass(frozen=True)
class Handle:
    deployment: Any
    retries: int = 11

    async def call(self, method: str, *arguments: Any) -> Any:
        """Serve does not repeat a call whose replica died. Once it has seen the death, calls wait for the next one."""
        patiently = AsyncRetrying(
            retry=retry_if_exception_type(_LOST),
            stop=stop_after_attempt(self.retries + 1),
            wait=wait_exponential(0.5, max=10),
            reraise=True,
        )
        try:
            return await patiently(self._call, method, *arguments)
        except _LOST as error:
            raise UnavailableError("its replica was lost") from error
        except ray.exceptions.RayTaskError as error:
            raise UnavailableError(repr(error.cause)) from error

    async def _call(self, *arguments: Any) -> Any:
        response = self.deployment.call.remote(*arguments)
        try:
            return await response
        except asyncio.CancelledError:
            response.cancel()
            raise


def deployment(hosting: Hosting, watch_owner: Callable[[], None] | None = None) -> Any:
    scaling: dict[str, Any] = {"num_replicas": hosting.replicas}
    if hosting.max_replicas:
        limits = {"min_replicas": hosting.replicas, "max_replicas": hosting.max_replicas}
        scaling = {"autoscaling_config": limits | {"target_ongoing_requests": hosting.at_once / 2}}
    return serve.deployment(
        Replica,
        name=hosting.name,
        ray_actor_options={"num_cpus": hosting.cpus, "num_gpus": hosting.gpus},
        max_ongoing_requests=hosting.at_once,
        # Serve counts the failures of all replicas together.
        max_constructor_retry_count=hosting.replicas + 1,
        health_check_period_s=2,
        graceful_shutdown_wait_loop_s=0.1,
        logging_config={"enable_access_log": False},
        **scaling,
    ).bind(hosting, watch_owner)


def are_ready(apps: Collection[str]) -> bool:
    """Whether each deployment of these applications has a replica that can answer."""
    live = serve.status().applications
    return all(
        name in live and all(each.replica_states.get("RUNNING") for each in live[name].deployments.values())
        for name in apps
    )


@dataclass
class Deployed:
    """Filled in by `deployed`. The caller holds it, so that it learns the cost of a model that failed too."""

    handles: dict[str, Handle] = field(default_factory=dict)
    apps: list[str] = field(default_factory=list)
    gpu_seconds: float = 0.0

    def is_ready(self) -> bool:
        return not self.apps or are_ready(self.apps)


@contextmanager
def deployed(
    models: Sequence[Hosting], host: Deployed, start_seconds: float, while_starting: Callable[[], None] = lambda: None
) -> Iterator[None]:
    """Gives `host` a handle for each model, by name, once each has a replica that can answer.

    The applications have no route: Serve's proxy belongs to the whole cluster, and we do not choose its address.
    """
    _check_gpus(models)
    logging.getLogger("ray.serve").setLevel(logging.ERROR)
    apps = {f"idiomgrid-{model.name}-{uuid.uuid4().hex[:8]}": model for model in models}
    host.apps = names = list(apps)
    # Serve's applications outlive a job that is killed, but its placement groups do not.
    lease = placement_group([{"memory": 1}])
    watch_owner = partial(_remove_when_orphaned, lease, names)
    targets = [serve.RunTarget(deployment(model, watch_owner), name, None) for name, model in apps.items()]
    try:
        with _lock() as locked:
            if not locked:
                raise StepError(f"another job has been starting or stopping Ray Serve for {LOCK_SECONDS} s; try again")
            serve.start(proxy_location="Disabled")
            handles = serve.run_many(targets, wait_for_applications_running=False)
        with _metered(host, {name: model.gpus for name, model in apps.items()}):
            _wait_until_running(apps, start_seconds, while_starting)
            host.handles |= {model.name: Handle(handle) for model, handle in zip(models, handles, strict=True)}
            yield
    finally:
        _remove(names)
        remove_placement_group(lease)


@contextmanager
def _metered(host: Deployed, gpus: Mapping[str, float]) -> Iterator[None]:
    """Adds up the time for which replicas hold GPUs.

    Serve does not tell a replica that loads its model from one that waits for a GPU, so each replica that comes up is
    charged the time that the first one took.
    """
    over = threading.Event()

    def count() -> None:
        started = last = time.monotonic()
        held, loading, ending = 0.0, 0.0, False
        while not ending:
            ending = over.wait(METER_SECONDS)
            live, now = serve.status().applications, time.monotonic()
            running = sum(each * _running(live[name]) for name, each in gpus.items() if name in live)
            loading = loading or (now - started if running else 0.0)
            host.gpu_seconds += held * (now - last) + max(running - held, 0) * loading
            held, last = running, now

    meter = threading.Thread(target=count if any(gpus.values()) else None, daemon=True)
    meter.start()
    try:
        yield
    finally:
        over.set()
        meter.join()


def _running(app: Any, state: str = "RUNNING") -> int:
    return sum(each.replica_states.get(state, 0) for each in app.deployments.values())


def _node_cpus() -> float:
    here = ray.get_runtime_context().get_node_id()
    return next(node["Resources"].get("CPU", 0) for node in ray.nodes() if node["NodeID"] == here)


def _check_gpus(models: Sequence[Hosting]) -> None:
    needed = sum(model.gpus * model.replicas for model in models)
    present = ray.cluster_resources().get("GPU", 0)
    if needed > present:
        labels = " and ".join(model.label for model in models if model.gpus)
        shortfall = f"{labels} would need {needed:g} GPU(s), and the cluster has {present:g}"
        if is_embedded():
            raise StepError(f"{shortfall}. Choose another engine, or an endpoint")
        logger.warning("%s; waiting for it to grow", shortfall)


def _wait_until_running(apps: Mapping[str, Hosting], seconds: float, meanwhile: Callable[[], None]) -> None:
    deadline = time.monotonic() + seconds
    for name, model in apps.items():
        while True:
            app = serve.status().applications[name]
            if _running(app):
                break
            reason = "".join(each.message for each in app.deployments.values()) or app.message
            # Serve gives up while other replicas are still loading, and carries on if one of those comes up.
            if app.status == "DEPLOY_FAILED" and not _running(app, "STARTING"):
                raise StepError(f"{model.label} could not start: {reason}")
            if time.monotonic() > deadline:
                raise StepError(f"{model.label} did not start within start_seconds ({seconds:g}). {reason}")
            meanwhile()
            time.sleep(0.25)


def _remove(apps: Collection[str]) -> None:
    """On a shared cluster Serve goes too if nobody else uses it, since its lack of a proxy would bind its next user."""
    with _lock() as locked:
        status = serve.status()
        if not locked or is_embedded() or status.proxies or status.applications.keys() - set(apps):
            for name in status.applications.keys() & set(apps):
                serve.delete(name)
        else:
            serve.shutdown()


def _remove_when_orphaned(lease: Any, apps: Collection[str]) -> None:
    while placement_group_table(lease)["state"] != "REMOVED":
        time.sleep(2)
    _remove(apps)


@contextmanager
def _lock() -> Iterator[bool]:
    """A lock over the cluster, so that one job does not stop Serve as another deploys: only one can hold most of
    the head's marker resource, and Ray takes it back from a holder that dies."""
    lock = placement_group([{"node:__internal_head__": 0.6}])
    try:
        yield lock.wait(LOCK_SECONDS)
    finally:
        remove_placement_group(lock)
