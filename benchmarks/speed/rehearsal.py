"""A simulation of the paper's grid on eight GPUs. The last line is JSON.

The planner, the runner, the predict step, Ray Train, Serve and the store's S3 client are the real ones. The GPUs are
only numbers in Ray's books, and all work on them is a wait: `waits.py` has the estimates.
"""

import argparse
import json
import os
import sys
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import Any

from benchmarks.speed import waits
from benchmarks.speed.bucket import Bucket, serving_bucket
from idiomgrid.cli.options import note
from idiomgrid.cli.watching import Watcher
from idiomgrid.cluster.assignments import Assignment, assignments_for
from idiomgrid.cluster.connection import connect
from idiomgrid.cluster.preflight import check_cluster
from idiomgrid.cluster.runner import Runner
from idiomgrid.cluster.workers import environment
from idiomgrid.pipeline.grid import Grid, find_document
from idiomgrid.pipeline.importing import Source
from idiomgrid.pipeline.plan import PlannedCell, register
from idiomgrid.pipeline.preflight import writable_store
from idiomgrid.spec.benchmark import Cell
from idiomgrid.store.artifacts import Store
from idiomgrid.store.steps import Step
from idiomgrid.tasks.base import task_named

GPUS = 8
_HERE = Path(__file__).parent
# Each of the starter corpus's answers stands for 39 of the paper's, so the judges' queues are shorter too.
_CHANGES = {
    "data.path": str(_HERE.parent / "starter" / "idioms.csv"),
    "judges.tone.concurrency": 8,
    "judges.iv.concurrency": 8,
    "judges.iv.samples": 1,
    "judges.tone.python": str(_HERE / "stand_ins" / "judge_server.py"),
    "judges.iv.python": str(_HERE / "stand_ins" / "judge_server.py"),
    "plugins": [str(_HERE / "stand_ins" / "backend.py")],
}


def _with_waits(last: Step, cell: Cell) -> Step:
    """The driver's light steps stay real, unless they read what a wait has stood in for."""
    done: dict[str, Step] = {}
    for step in last.chain():
        is_light = step.runs_on == "driver" and step.inputs.keys() <= {"data"}
        work = step.work if is_light or step.kind in ("data", "predict", "judge") else f"{waits.__name__}:step"
        inputs = {role: done[source.key] for role, source in step.inputs.items()}
        done[step.key] = replace(step, inputs=inputs, work=work, uses_torch=False, plugins=cell.plugins)
    return done[last.key]


def _plan(store: Store, seeds: int) -> list[PlannedCell]:
    """No revision is pinned, since no model is fetched."""
    cells = [
        replace(cell, model=cell.model.model_copy(update={"engine": "rehearsal"}), base=f"rehearsed_{cell.method}")
        for cell in Grid(find_document("paper"), _CHANGES | {"seeds": list(range(seeds))}).cells()
    ]
    task, source = task_named(cells[0].settings.task), Source(cells[0].settings.task, cells[0].settings.data)
    source.import_into(store)
    scores = [_with_waits(task.steps(cell, source.step, source.dataset), cell) for cell in cells]
    return [PlannedCell(cell, source, score) for cell, score in zip(cells, scores, strict=True)]


def rehearse(bucket: Bucket, seeds: int, scale: float, scratch: Path) -> dict[str, Any]:
    store = writable_store("s3://rehearsal/store")
    cells = _plan(store, seeds)
    assignments = assignments_for(cells, store)
    answers = sum(record.split == "test" for record in cells[0].source.dataset.records)
    paths = [str(_HERE.parents[1]), os.environ.get("PYTHONPATH", "")]
    variables = {
        "RAY_OVERRIDE_RESOURCES": json.dumps({"GPU": GPUS, "CPU": 8 * GPUS}),
        "CUDA_VISIBLE_DEVICES": ",".join(map(str, range(GPUS))),
        "PYTHONPATH": os.pathsep.join(filter(None, paths)),
        waits.SCALE: str(scale),
        waits.LOG: str(scratch / "work"),
        waits.REQUEST_SHARES: json.dumps(dict.fromkeys(waits.JUDGING, 1 / answers)),
    }
    labels = {each.step.key: each.label for each in assignments}
    watcher = Watcher(cells, labels, store, SimpleNamespace(sync=lambda records: None))
    ended: dict[str, float] = {}

    def finished(assignment: Assignment, error: Exception | None) -> None:
        ended[assignment.step.kind] = time.monotonic() - started
        note(f"{ended[assignment.step.kind]:7.1f} {assignment.label} {f'FAILED: {error}' if error else 'done'}")
        watcher.finished(assignment.step.key, for_good=not assignment.unjudged)

    with environment(**variables), connect():
        started = time.monotonic()
        check_cluster(assignments, store)
        register(cells, store)
        runner = Runner(store, finished)
        watcher.activity = runner.activity
        with watcher.watching():
            failures = runner.run(assignments)
        seconds = time.monotonic() - started
    if failures or not all(store.has(planned.score.key) for planned in cells):
        sys.exit("the rehearsal did not score every cell")
    busy = sum(map(float, (scratch / "work").read_text(encoding="utf-8").split()))
    return {
        "simulation": True,
        "cells": len(cells),
        "scale": scale,
        "seconds": seconds,
        "last_ended": ended,
        "work_gpu_hours": busy / scale / 3600,
        "busy_share": busy / (GPUS * seconds),
        "store_requests": len(bucket.requests),
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed.rehearsal", description=__doc__)
    parser.add_argument("--seeds", type=int, default=3, help="each makes 18 cells (%(default)s)")
    parser.add_argument(
        "--scale",
        type=float,
        default=0.25,
        help="a wait's length, as a share of its estimate (%(default)s). Ray's own overhead does not shrink with it",
    )
    args = parser.parse_args()
    if args.seeds < 1 or args.scale <= 0:
        parser.error("--seeds and --scale must be positive")
    with (
        TemporaryDirectory(prefix="idiomgrid-rehearsal-") as scratch,
        serving_bucket() as bucket,
        environment(**bucket.environment, HF_ASSETS_CACHE=scratch),
    ):
        print(json.dumps(rehearse(bucket, args.seeds, args.scale, Path(scratch))))


if __name__ == "__main__":
    main()
