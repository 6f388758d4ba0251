"""The training loop."""

import json
import math
import random
import time
from collections.abc import Sequence
from contextlib import closing
from statistics import fmean
from typing import Any, TypeVar

import numpy as np
import torch
import torch.distributed as dist
from safetensors.torch import save_file
from torch import nn

from idiomgrid.errors import StepError
from idiomgrid.spec.training import Precision, Training
from idiomgrid.store.cost import gpu_count
from idiomgrid.store.curves import CURVE_FILE, Point, best_point, describe_losses, stop_requested, write_live_curve
from idiomgrid.store.progress import Progress
from idiomgrid.store.steps import Job
from idiomgrid.training.batches import epoch_batches, learning_rate
from idiomgrid.training.checkpoints import Checkpoints, Snapshot
from idiomgrid.training.engine import Engine, start_engine
from idiomgrid.training.objective import Objective, RankingObjective, StagedObjective
from idiomgrid.training.weights import WEIGHTS_FILE

E = TypeVar("E")

# A request to a bucket can take as long as a step on a GPU.
_BUCKET_SECONDS = 10
_ADVICE = "Lower training.learning_rate, add training.warmup, or set precision to fp32"


def fit(
    job: Job[Any],
    model: nn.Module,
    objective: Objective[E],
    train: Sequence[E],
    validation: Sequence[E],
    settings: Training,
    precision: Precision,
    seed: int,
    blind_loss: float = math.inf,
) -> None:
    """Trains, from the last checkpoint if there is one, and fills the job's artifact. Runs on every worker.

    `blind_loss` is that of a model which gives every input one score.
    """
    if settings.keep == "best" and not validation:
        raise StepError("training.keep is best, but there is no validation data to judge the epochs on")
    with closing(start_engine(model, objective, settings, precision)) as engine:
        curve = _train(job, engine, objective, train, validation, settings, seed)
    losses = [point["loss"] for point in curve]
    if isinstance(objective, StagedObjective) and objective.random_share:
        # The loss jumps when the negatives get harder, however well the model has learnt.
        losses = losses[: math.ceil(objective.random_share * len(losses))]
    job.output.meta["stalled"] = has_stalled(losses, blind_loss)


def _train(
    job: Job[Any],
    engine: Engine[E],
    objective: Objective[E],
    train: Sequence[E],
    validation: Sequence[E],
    settings: Training,
    seed: int,
) -> list[Point]:
    started = last_saved = last_reported = time.monotonic()
    is_main_rank = engine.rank == 0
    checkpoints = Checkpoints(job.store, job.step.key)
    curve, best = _resume(engine, checkpoints, train[0])
    seconds_before = curve[-1]["seconds"] if curve else 0.0
    resumed_at = len(curve)

    schedule = [
        (epoch, batch)
        for epoch in range(1, settings.epochs + 1)
        for batch in epoch_batches(train, settings.batch_size, seed, epoch)
    ]
    steps, used_dropout = len(schedule), False
    progress = Progress(job.store, job.step.key, steps, "steps", done=resumed_at)
    for step, (epoch, batch) in enumerate(schedule[resumed_at:], start=resumed_at + 1):
        _seed_step(seed, step, engine.rank)
        seeded = _random_state()
        if isinstance(objective, StagedObjective):
            objective.set_progress((step - 1) / steps)
        loss = engine.step(batch, learning_rate(settings, step - 1, steps))
        used_dropout = used_dropout or not torch.equal(seeded, _random_state())
        point: Point = {"step": step, "steps": steps, "epoch": epoch, "loss": loss}
        if validation and (step == steps or schedule[step][0] != epoch):
            point |= _validate(engine, objective, validation)
        if not all(map(math.isfinite, point.values())):
            raise StepError(f"the loss or its gradient stopped being a number at step {step} of {steps}. {_ADVICE}")
        point["seconds"] = seconds_before + time.monotonic() - started
        curve.append(point)
        if settings.keep == "best" and best_point(curve) is point:
            best = engine.weights()
        reports = (
            job.store.files.is_local
            or "validation_loss" in point
            or time.monotonic() - last_reported >= _BUCKET_SECONDS
        )
        if is_main_rank:
            progress.advance(detail=describe_losses(point))
        if is_main_rank and reports:
            write_live_curve(job.store, job.step.key, curve)
            last_reported = time.monotonic()

        # The first worker decides, so that all of them take part in the same collective calls.
        stop = engine.total(is_main_rank and reports and stop_requested(job.store, job.step.key))
        due = engine.total(is_main_rank and time.monotonic() - last_saved >= settings.checkpoint_seconds)
        if (stop or due) and step < steps:
            snapshot = Snapshot(curve, {"weights": engine.weights(), "best": best, **engine.moments()})
            if is_main_rank:
                checkpoints.save(snapshot)
            last_saved = time.monotonic()
            if stop:
                dist.barrier()
                raise StepError(f"stopped on request after step {step} of {steps}")

    # A step's loss is taken before its update, so the last update has not been seen yet.
    kept = best_point(curve) if best else curve[-1]
    first = curve[0]["loss"]
    last = min(point.get("validation_loss", math.inf) for point in curve) if best else engine.evaluate(schedule[0][1])
    if not last <= first + abs(first) + 1:
        raise StepError(f"training diverged: the loss was {first:.3g} before it, and is {last:.3g} now. {_ADVICE}")
    weights = best or engine.weights()
    if is_main_rank:
        save_file(weights, job.output.folder / WEIGHTS_FILE)
        (job.output.folder / CURVE_FILE).write_text(json.dumps(curve), encoding="utf-8")
        seconds = seconds_before + time.monotonic() - job.started
        job.output.meta |= {
            "trainable_parameters": engine.size,
            "kept_epoch": kept and kept["epoch"],
            "resumed_at_step": resumed_at,
            "workers": engine.workers,
            "seconds": seconds,
            # Dropout's draws follow how a batch is split, so with it these decide the weights as a seed does.
            "drawn_with": {"training.micro_batch_size": engine.batches.size, "resources.workers": engine.workers}
            if used_dropout
            else None,
            "gpu_hours": gpu_count() * engine.workers * seconds / 3600,
        }
    return curve


def _validate(engine: Engine[E], objective: Objective[E], validation: Sequence[E]) -> Point:
    """The figures with which an epoch ends."""
    if not isinstance(objective, RankingObjective):
        return {"validation_loss": engine.evaluate(validation)}
    loss, mean_reciprocal_rank = engine.means(objective.loss_and_reciprocal_ranks, validation)
    return {"validation_loss": loss, "validation_mrr": mean_reciprocal_rank}


def has_stalled(losses: Sequence[float], blind_loss: float) -> bool:
    """Whether the last quarter of the steps is little better than the first, or than a blind model."""
    quarter = len(losses) // 4
    if quarter < 10:  # A few steps cannot tell.
        return False
    return fmean(losses[-quarter:]) > min(0.97 * fmean(losses[:quarter]), 0.9 * blind_loss) > 0


def _resume(engine: Engine[E], checkpoints: Checkpoints, example: E) -> tuple[list[Point], dict[str, torch.Tensor]]:
    """The curve so far, and the best epoch's weights."""
    shared = [checkpoints.load() if engine.rank == 0 else Snapshot()]
    if engine.workers > 1:
        dist.broadcast_object_list(shared)
    curve, tensors = shared[0].curve, shared[0].tensors
    if not curve:
        return [], {}
    best = tensors.pop("best")
    engine.restore(tensors.pop("weights"), tensors, len(curve), example)
    return curve, best


def _seed_step(seed: int, step: int, rank: int) -> None:
    """Dropout and sampling depend on the step alone, so a resumed run draws what an undisturbed one would."""
    state = int(np.random.SeedSequence([seed, step, rank]).generate_state(1)[0])
    torch.manual_seed(state)
    random.seed(state)


def _random_state() -> torch.Tensor:
    return torch.cat([torch.get_rng_state(), *([torch.cuda.get_rng_state()] if gpu_count() else [])])
