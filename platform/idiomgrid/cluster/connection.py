"""Joins the cluster that a job runs on, or starts an embedded Ray that stays on this machine."""

import logging
import os
import secrets
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import ray
from ray._private import ray_constants
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

import idiomgrid
from idiomgrid.cluster.resources import Node
from idiomgrid.cluster.workers import HUGE_PAGES, environment
from idiomgrid.errors import StepError

_EMBEDDED = "IDIOMGRID_EMBEDDED_RAY"
_WORKER_ENVIRONMENT = {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    # Or transformers asks the hub to convert a checkpoint that has no safetensors.
    "DISABLE_SAFETENSORS_CONVERSION": "1",
    "VLLM_NO_USAGE_STATS": "1",
    **HUGE_PAGES,
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.5",
}
# Ray keeps the first token that a process reads, so every embedded Ray of this process shares one.
_TOKEN = secrets.token_hex(32)


@contextmanager
def _on_loopback() -> Iterator[None]:
    """Ray reads its variable for this as it is imported, which a notebook may have done long ago."""
    before, ray_constants.ENABLE_RAY_CLUSTER = ray_constants.ENABLE_RAY_CLUSTER, False
    try:
        yield
    finally:
        ray_constants.ENABLE_RAY_CLUSTER = before


def is_embedded() -> bool:
    return _EMBEDDED in os.environ


def live_nodes() -> list[Node]:
    return [node["Resources"] for node in ray.nodes() if node["Alive"]]


def working_nodes() -> dict[str, str]:
    """Each node's id, to its address. A head without cores takes no work."""
    nodes = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
    return {node["NodeID"]: node["NodeManagerAddress"] for node in nodes}


def on_node(node_id: str | None = None, *, soft: bool = False) -> NodeAffinitySchedulingStrategy:
    """Default: this one."""
    return NodeAffinitySchedulingStrategy(node_id or ray.get_runtime_context().get_node_id(), soft=soft)


@contextmanager
def connect() -> Iterator[None]:
    """Uses the cluster at RAY_ADDRESS, which `ray job submit` sets. Within an open connection, does nothing."""
    if ray.is_initialized():
        yield
        return
    warnings.filterwarnings("ignore", module=r"ray\.")
    # A cluster's workers get the driver's own copy of the package, whatever is installed on their nodes.
    runtime_env = {"env_vars": _WORKER_ENVIRONMENT, "py_modules": [str(Path(idiomgrid.__file__).parent)]}
    with _init(runtime_env=runtime_env) if os.environ.get("RAY_ADDRESS") else _start_embedded():
        yield


def _init(address: str | None = None, **options: Any) -> Any:
    try:
        return ray.init(address, log_to_driver=False, logging_level=logging.ERROR, **options)
    except Exception as error:  # Ray raises many kinds, a bare Exception among them.
        ray.shutdown()
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        if not address:
            raise StepError(
                f"the cluster at RAY_ADDRESS={os.environ['RAY_ADDRESS']} cannot be joined: {cause}"
            ) from None
        raise StepError(
            f"Ray did not start: {cause}\nA busy machine or a full /tmp is the usual cause, and its logs are under "
            "ray/session_latest in the temporary folder. Nothing is lost; run the command again"
        ) from None


@contextmanager
def _start_embedded() -> Iterator[None]:
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    variables = {
        _EMBEDDED: "1",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": _TOKEN,
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_raylet_start_wait_time_s": "300",
        # Processes that Ray starts ahead lack the job's environment, and so are never used.
        "RAY_enable_worker_prestart": "0",
        "RAY_prestart_worker_first_driver": "0",
        # At Ray's default, any other program on the machine starves the training.
        "RAY_worker_niceness": os.environ.get("RAY_worker_niceness", "0"),  # noqa: SIM112
        "RAY_TRAIN_METRICS_ENABLED": "0",
        "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "GLOO_SOCKET_IFNAME": loopback,
        "NCCL_SOCKET_IFNAME": loopback,
    }
    with (
        TemporaryDirectory(prefix="idiomgrid-ray-") as home,
        environment(**variables, **_WORKER_ENVIRONMENT),
        _on_loopback(),
    ):
        # Ray asks cloud metadata addresses which provider it is on, unless this file lies in its home.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}", encoding="utf-8")
        runtime_env = {"env_vars": {"HOME": str(Path.home())}}
        with environment(HOME=home):
            started = _init("local", runtime_env=runtime_env, include_dashboard=False, object_store_memory=200 * 2**20)
        with started:
            yield
