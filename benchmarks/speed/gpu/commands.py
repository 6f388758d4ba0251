"""Times whole commands: a grid of three cells, and Fig-QA against lm-eval."""

import argparse
import json
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.speed.choice import whole_commands
from benchmarks.speed.commands import idiomgrid_run, timed
from benchmarks.speed.gpu import corpus
from benchmarks.speed.gpu.workspace import Workspace
from idiomgrid.cluster.workers import environment
from idiomgrid.store.artifacts import Store

_LM_EVAL_BATCH = 128


def write_models(workspace: Workspace, *names: str) -> dict[str, Any]:
    """The folders of these functions of `checkpoints`. This runs apart, so that it holds no GPU afterwards."""
    from benchmarks.speed.gpu import checkpoints

    return {name: getattr(checkpoints, name)(workspace) for name in names}


@contextmanager
def _sampling_utilisation() -> Iterator[list[float]]:
    """Fills the list, as the block ends, with the first GPU's utilisation five times a second."""
    shares: list[float] = []
    if not shutil.which("nvidia-smi"):
        yield shares
        return
    query = ["nvidia-smi", "--id=0", "--query-gpu=utilization.gpu", "--format=csv,noheader,nounits", "--loop-ms=200"]
    with subprocess.Popen(query, stdout=subprocess.PIPE, text=True) as sampler:
        try:
            yield shares
        finally:
            sampler.terminate()
        shares += [float(line) / 100 for line in sampler.communicate()[0].split()]


@contextmanager
def _new_machine(workspace: Workspace) -> Iterator[Path]:
    """A folder for results, and empty caches: no model has been hashed, and no kernel compiled."""
    with (
        TemporaryDirectory(dir=workspace.folder) as folder,
        environment(XDG_CACHE_HOME=f"{folder}/cache", TRITON_CACHE_DIR=f"{folder}/triton"),
    ):
        yield Path(folder)


def grid(workspace: Workspace, models: dict[str, Any]) -> dict[str, Any]:
    """Three variants of Qwen2.5-VL on 1,000 pictured idioms, for one epoch, through Ray and DeepSpeed."""
    settings = {
        "data": {"path": str(corpus.idioms(workspace))},
        "models": [models["qwen_vl"]],
        "variants": ["finetune", "hybrid_moe", "hybrid_moe_no_ips"],
        "signal_encoders": models["signal_encoders"],
        "training": {"epochs": 1},
        "generation": {"max_new_tokens": workspace.sized(64, 4)},
        "scoring": {"metrics": ["rougeL"]},
    }
    with _new_machine(workspace) as folder:
        (folder / "grid.yaml").write_text(json.dumps(settings), encoding="utf-8")
        with _sampling_utilisation() as shares:
            cost = timed("the grid", idiomgrid_run(folder / "grid.yaml", {})(folder / "store"))
        return {
            "grid_seconds": cost.seconds,
            "busy_share": fmean(shares) if shares else None,
            "grid_steps_seconds": _seconds_by_step(Store(folder / "store")),
        }


def _seconds_by_step(store: Store) -> dict[str, list[float]]:
    seconds: dict[str, list[float]] = {}
    for key in store.files.names("artifacts"):
        manifest = store.required(key)
        seconds.setdefault(manifest.recipe["name"], []).append(round(manifest.meta.get("seconds", 0), 1))
    return seconds


def against_lm_eval(workspace: Workspace, models: dict[str, Any]) -> dict[str, Any]:
    """Two rounds, each in an empty store. Ours hashes the model's folder in the first."""
    if not find_spec("lm_eval"):
        raise SystemExit("lm-eval is not installed, as idiomgrid does not depend on it; see docs/speed.md")
    precision = "fp32" if workspace.small else "bf16"
    asked = argparse.Namespace(model=models["qwen_text"], precision=precision, rounds=workspace.sized(2, 1))
    settings = {"models": [asked.model], "precision": precision, "data.path": str(corpus.suite(workspace))}
    with _new_machine(workspace) as folder:
        return whole_commands(asked, settings, _LM_EVAL_BATCH, folder)
