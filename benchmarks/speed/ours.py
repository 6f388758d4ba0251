"""idiomgrid's side, through the code that `idiomgrid run` uses."""

import time
from dataclasses import replace
from typing import Any

from benchmarks.speed.sides import Turns
from benchmarks.speed.workload import Workload
from idiomgrid.engine.cells import cell_steps
from idiomgrid.pipeline.importing import Source
from idiomgrid.pipeline.plan import PlannedCell
from idiomgrid.pipeline.preflight import writable_store
from idiomgrid.spec.benchmark import Cell
from idiomgrid.store.artifacts import Draft, Store
from idiomgrid.store.cost import peak_memory_bytes
from idiomgrid.store.steps import Job, run_step


def _up_to_predictions(cell: Cell, store: Store) -> PlannedCell:
    """Judging and scoring are no part of the comparison, so their models need not be at hand."""
    source = Source(cell.settings.task, cell.settings.data)
    source.import_into(store)
    chain = cell_steps(cell, source.step, source.dataset).chain()
    return PlannedCell(cell, source, next(step for step in chain if step.kind == "predict"))


def training_job(workload: Workload, variant: str) -> Job[Any]:
    from idiomgrid.compute.kernels import use_fastest_kernels

    use_fastest_kernels()
    store = writable_store(str(workload.scratch / "steps"))
    planned = _up_to_predictions(replace(workload.cells()[0], variant=variant, base=variant), store)
    step = next(step for step in planned.steps if step.kind == "train")
    return Job(step, step.settings, store, Draft(workload.scratch))


def encode(workload: Workload, variant: str) -> dict[str, Any]:
    job, seconds = training_job(workload, variant), {}
    for step in job.step.inputs.values():
        if not job.store.has(step.key):
            started = time.perf_counter()
            run_step(step, job.store)
            seconds[step.name] = time.perf_counter() - started
    return {"seconds": seconds, "peak_memory": peak_memory_bytes()}


def steps(workload: Workload, turns: Turns, variant: str, count: int, profile: bool) -> dict[str, Any]:
    """Optimiser steps on one batch. The first, which warms up, counts floating-point operations."""
    import torch
    from torch.utils.flop_counter import FlopCounterMode

    from idiomgrid.models.hf.building import build_model
    from idiomgrid.models.hf.encoding import features_of
    from idiomgrid.models.hf.tuning import AnswerLoss, training_examples
    from idiomgrid.training.engine import start_engine

    job = training_job(workload, variant)
    architecture, training = job.settings.architecture, job.settings.training
    batch = training_examples(job)[0][: training.batch_size]
    torch.manual_seed(job.settings.seed)
    model = build_model(
        architecture, keep_vision_tower=False, activation_checkpointing=training.activation_checkpointing
    )
    engine = start_engine(model, AnswerLoss(features_of(job)), training, architecture.precision)
    with FlopCounterMode(display=False) as counter:
        losses = [engine.step(batch, training.learning_rate)]
    turns.end()
    for _ in range(count):
        losses.append(engine.step(batch, training.learning_rate))
        turns.end()
    figures = {"losses": losses, "peak_memory": peak_memory_bytes(), "examples": len(batch)}
    if profile:
        with torch.profiler.profile() as profiler:
            engine.step(batch, training.learning_rate)
        clock = "self_device_time_total" if torch.cuda.is_available() else "self_cpu_time_total"
        times = {
            entry.key: getattr(entry, clock) for entry in profiler.key_averages() if entry.key.startswith("aten::")
        }
        figures["profile"] = {name: times[name] / sum(times.values()) for name in sorted(times, key=times.get)[:-13:-1]}
    return figures | {"flops": counter.get_total_flops()}


def grid(workload: Workload) -> dict[str, Any]:
    """From an empty store to every cell's predictions, on Ray."""
    from idiomgrid.cluster.assignments import assignments_for
    from idiomgrid.cluster.connection import connect
    from idiomgrid.cluster.runner import Runner

    store = writable_store(str(workload.scratch / "grid"))
    assignments = assignments_for([_up_to_predictions(cell, store) for cell in workload.cells()], store)
    with connect():
        for error in Runner(store).run(assignments).values():
            raise error
    seconds: dict[str, float] = {}
    for assignment in assignments:
        seconds[assignment.step.name] = (
            seconds.get(assignment.step.name, 0) + store.manifest(assignment.step.key).meta["seconds"]
        )
    return {"seconds": seconds}
