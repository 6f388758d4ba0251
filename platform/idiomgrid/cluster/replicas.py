"""Judges as Ray Serve deployments, which live no longer than the job that wants them."""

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
from typing import Any, cast

import ray
from ray import serve
from ray.util import placement_group, placement_group_table, remove_placement_group
from tenacity import retry, retry_if_exception_type, stop_after_attempt, wait_exponential

from idiomgrid.cluster.connection import is_embedded
from idiomgrid.errors import StepError
from idiomgrid.judges.engines import load_engine
from idiomgrid.judges.verdicts import Engine, UnavailableError, Verdict
from idiomgrid.spec.judges import Judges, Replicas, Role, VllmJudge, hosting

logger = logging.getLogger(__name__)

MOST_THREADS = 8
METER_SECONDS = 1.0
_LOST = (ray.exceptions.RayActorError, serve.exceptions.RayServeException, UnavailableError)


class Replica:
    """One copy of a model, for all the judges that share it."""

    def __init__(self, judges: Mapping[Role, Any], watch_owner: Callable[[], None] | None) -> None:
        if watch_owner:
            threading.Thread(target=watch_owner, daemon=True).start()
        (role, judge), *others = judges.items()
        os.environ["OMP_NUM_THREADS"] = str(int(judge.cpus) or min(MOST_THREADS, int(_node_cpus()) or 1))
        self._engine = engine = cast(Any, load_engine(role, judge))
        self._engines = {role: engine} | {other[0]: engine.sibling(*other) for other in others}

    async def judge(self, role: Role, *case: str) -> Verdict:
        return await self._engines[role].judge(*case)

    def check_health(self) -> None:
        if check := getattr(self._engine, "check", None):
            check()

    def __del__(self) -> None:
        if close := getattr(getattr(self, "_engine", None), "close", None):
            close()


class RemoteEngine:
    def __init__(self, handle: Any, role: Role) -> None:
        self._handle, self._role = handle, role

    async def judge(self, *case: str) -> Verdict:
        try:
            return await self._call(*case)
        except _LOST as error:
            raise UnavailableError("its replica was lost") from error
        except ray.exceptions.RayTaskError as error:
            raise UnavailableError(repr(error.cause)) from error

    @retry(
        retry=retry_if_exception_type(_LOST),
        stop=stop_after_attempt(12),
        wait=wait_exponential(0.5, max=10),
        reraise=True,
    )
    async def _call(self, *case: str) -> Verdict:
        """Serve does not repeat a call whose replica died. Once it has seen the death, calls wait for the next one."""
        response = self._handle.judge.remote(self._role, *case)
        try:
            return await response
        except asyncio.CancelledError:
            response.cancel()
            raise


def with_replicas(judges: Judges) -> dict[Role, Replicas]:
    return {role: judge for role, judge in judges.by_role.items() if isinstance(judge, Replicas)}


def sharing_models(judges: Judges) -> list[dict[Role, Any]]:
    """The judges that need replicas, in groups that one deployment can serve."""
    groups: dict[int, dict[Role, Any]] = {}
    hosts = list(map(hosting, judges.by_role.values()))
    for role, judge in judges.by_role.items():
        if isinstance(judge, Replicas):
            groups.setdefault(hosts.index(hosting(judge)), {})[role] = judge
    return list(groups.values())


def at_once(judge: Any) -> int:
    """How many texts keep one replica busy."""
    return -(-judge.concurrency // judge.samples) if isinstance(judge, VllmJudge) else 4


def deployment(judges: Mapping[Role, Replicas], watch_owner: Callable[[], None] | None = None) -> Any:
    (role, judge), most = next(iter(judges.items())), max(map(at_once, judges.values()))
    scaling: dict[str, Any] = {"num_replicas": judge.replicas or 1}
    if judge.max_replicas:
        limits = {"min_replicas": judge.replicas or 1, "max_replicas": judge.max_replicas}
        scaling = {"autoscaling_config": limits | {"target_ongoing_requests": most / 2}}
    return serve.deployment(
        Replica,
        name=role,
        ray_actor_options={"num_cpus": judge.cpus, "num_gpus": gpus_of(judge)},
        max_ongoing_requests=most,
        max_constructor_retry_count=1,
        health_check_period_s=2,
        graceful_shutdown_wait_loop_s=0.1,
        logging_config={"enable_access_log": False},
        **scaling,
    ).bind(judges, watch_owner)


def are_ready(apps: Collection[str]) -> bool:
    """Whether each deployment of these applications has a replica that can answer."""
    live = serve.status().applications
    return all(
        name in live and all(each.replica_states.get("RUNNING") for each in live[name].deployments.values())
        for name in apps
    )


@dataclass
class Deployed:
    """Filled in by `deployed`. The caller holds it, so that it learns the cost of judges that failed too."""

    engines: dict[Role, Engine] = field(default_factory=dict)
    apps: list[str] = field(default_factory=list)
    gpu_seconds: float = 0.0

    def is_ready(self) -> bool:
        return not self.apps or are_ready(self.apps)


@contextmanager
def deployed(judges: Judges, host: Deployed, while_starting: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Gives `host` an engine for each judge that needs replicas, once each has a replica that can answer.

    The applications have no route: Serve's proxy belongs to the whole cluster, and we do not choose its address.
    """
    groups = sharing_models(judges)
    firsts = dict(next(iter(group.items())) for group in groups)
    _check_gpus(list(firsts.values()))
    logging.getLogger("ray.serve").setLevel(logging.ERROR)
    apps = {role: f"idiomgrid-{role}-{uuid.uuid4().hex[:8]}" for role in firsts}
    host.apps = names = list(apps.values())
    # Serve's applications outlive a job that is killed, but its placement groups do not.
    lease = placement_group([{"memory": 1}])
    watch_owner = partial(_remove_when_orphaned, lease, names)
    targets = [serve.RunTarget(deployment(g, watch_owner), name, None) for g, name in zip(groups, names, strict=True)]
    try:
        with _alone():
            serve.start(proxy_location="Disabled")
            handles = serve.run_many(targets, wait_for_applications_running=False)
        with _metered(host, {apps[role]: gpus_of(judge) for role, judge in firsts.items()}):
            _wait_until_running(apps, judges.start_seconds, while_starting)
            for group, handle in zip(groups, handles, strict=True):
                host.engines |= {role: RemoteEngine(handle, role) for role in group}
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


def _running(app: Any) -> int:
    return sum(each.replica_states.get("RUNNING", 0) for each in app.deployments.values())


def gpus_of(judge: Replicas) -> float:
    return judge.replica_gpus if isinstance(judge, VllmJudge) else 0


def _node_cpus() -> float:
    here = ray.get_runtime_context().get_node_id()
    return next(node["Resources"].get("CPU", 0) for node in ray.nodes() if node["NodeID"] == here)


def _check_gpus(wanted: Sequence[Replicas]) -> None:
    needed = sum(gpus_of(judge) * (judge.replicas or 1) for judge in wanted)
    if needed > (present := ray.cluster_resources().get("GPU", 0)):
        shortfall = f"the judges need {needed:g} GPU(s), and the cluster has {present:g}"
        if is_embedded():
            raise StepError(f"{shortfall}. Use the CPU judges (engines nli and qa), an endpoint, or judges.url")
        logger.warning("%s; waiting for it to grow", shortfall)


def _wait_until_running(apps: Mapping[Role, str], seconds: float, meanwhile: Callable[[], None]) -> None:
    deadline = time.monotonic() + seconds
    for role, name in apps.items():
        while not _running(app := serve.status().applications[name]):
            reason = "".join(each.message for each in app.deployments.values()) or app.message
            if app.status == "DEPLOY_FAILED":
                raise StepError(f"the {role} judge could not start: {reason}")
            if time.monotonic() > deadline:
                raise StepError(f"the {role} judge did not start within judges.start_seconds ({seconds:g}). {reason}")
            meanwhile()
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
