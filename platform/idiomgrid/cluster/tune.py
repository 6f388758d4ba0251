"""Runs a sweep's trials under Ray Tune."""

import threading
import uuid
from collections.abc import Sequence
from contextlib import redirect_stdout
from io import StringIO
from typing import Any

import numpy as np
import ray
from ray import tune
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search.variant_generator import generate_variants

from idiomgrid.cluster.assignments import assignments_for
from idiomgrid.cluster.connection import live_nodes
from idiomgrid.cluster.resources import Placement
from idiomgrid.cluster.runner import Runner
from idiomgrid.cluster.workers import environment
from idiomgrid.errors import reason
from idiomgrid.pipeline.sweeping import Trial
from idiomgrid.spec.base import Overrides, digest
from idiomgrid.spec.sweep import Asha, Range, Sweep
from idiomgrid.store.artifacts import Store
from idiomgrid.store.curves import request_stop, withdraw_stop

POLL_SECONDS = 1
_ERROR = "validation_error"


def _domain(values: list[Any] | Range, search: str) -> Any:
    if isinstance(values, list):
        return tune.grid_search(values) if search == "grid" else tune.choice(values)
    if isinstance(values.low, int) and isinstance(values.high, int):
        return (tune.lograndint if values.log else tune.randint)(values.low, values.high + 1)
    return (tune.loguniform if values.log else tune.uniform)(values.low, values.high)


def draw_points(sweep: Sweep) -> list[Overrides]:
    """Drawn ahead and from a seed, so that every trial is checked before any runs, and a sweep resumes."""
    space = {name: _domain(values, sweep.search) for name, values in sweep.space.items()}
    random = np.random.default_rng(sweep.search_seed)
    rounds = 1 if sweep.search == "grid" else sweep.trials
    points = [point for _ in range(rounds) for _, point in generate_variants(space, random_state=random)]
    rounded = [
        {
            name: float(f"{value:.3g}") if isinstance(sweep.space[name], Range) and isinstance(value, float) else value
            for name, value in point.items()
        }
        for point in points
    ]
    return list({digest(point): point for point in rounded}.values())


class _TrialDriver(tune.Trainable):
    """Trains one trial's cells, and reports each epoch that the store shows. It holds no CPU while it waits."""

    def setup(self, config: dict[str, Any], trials: Sequence[Trial], store: Store) -> None:
        self._trial, self._store, self._share = trials[config["trial"]], store, 1 / len(trials)
        self._failures: dict[str, str] = {}
        self._thread = threading.Thread(target=self._train, daemon=True)

    def _train(self) -> None:
        missing = [each for each in assignments_for(self._trial.cells, self._store) if each.step.runs_on == "trainers"]
        # What they rest on is missing only if it failed, and is not worth a second try here.
        ready = [each for each in missing if all(self._store.has(step.key) for step in each.step.inputs.values())]
        failures = Runner(self._store, share=self._share).run(ready)
        self._failures = {key: reason(error) for key, error in failures.items()}

    def step(self) -> dict[str, Any]:
        while True:
            ended = self._thread.ident is not None and not self._thread.is_alive()
            errors = self._trial.validation_errors(self._store)
            if len(errors) > self.iteration:
                return {_ERROR: errors[self.iteration]}
            if ended:
                return {"done": True, "ended": True, "failures": list(self._failures.items())}
            # Not before the stored epochs are reported: a trial that was stopped once is then stopped again, free.
            if self._thread.ident is None:
                self._thread.start()
            self._thread.join(POLL_SECONDS)

    def cleanup(self) -> None:
        """Asks the workers to end, since killing a trial would leave its resources held."""
        if self._thread.is_alive():
            for key in self._trial.training_keys:
                request_stop(self._store, key)
            self._thread.join()
            for key in self._trial.training_keys:
                withdraw_stop(self._store, key)


def _scheduler(asha: Asha, trials: Sequence[Trial]) -> ASHAScheduler:
    # One more than the epochs, so that a trial is never cut off while it saves its last one.
    most = 1 + max(trial.epochs for trial in trials)
    rungs = {"grace_period": asha.grace_epochs, "reduction_factor": asha.reduction_factor}
    return ASHAScheduler(metric=_ERROR, mode="min", max_t=most, **rungs)


def _tune(sweep: Sweep, trials: Sequence[Trial], store: Store) -> tune.ResultGrid:
    here = f"node:{ray.util.get_node_ip_address()}"
    driver = tune.with_resources(
        tune.with_parameters(_TrialDriver, trials=trials, store=store), {"CPU": 0, here: 0.001}
    )
    nodes = live_nodes()
    at_once = max(1, Placement.of(trials[0].cells[0].cell.settings.resources, nodes).capacity(nodes))
    name = f"sweep-{uuid.uuid4().hex[:8]}"
    tuner = tune.Tuner(
        driver,
        param_space={"trial": tune.grid_search(list(range(len(trials))))},
        tune_config=tune.TuneConfig(
            scheduler=sweep.asha and _scheduler(sweep.asha, trials), max_concurrent_trials=at_once
        ),
        run_config=tune.RunConfig(
            name=name,
            storage_path=store.files.full("ray"),
            storage_filesystem=store.files.filesystem,
            verbose=0,
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
        ),
    )
    quiet = ("TUNE_DISABLE_AUTO_CALLBACK_LOGGERS", "TUNE_DISABLE_SIGINT_HANDLER", "TUNE_DISABLE_STRICT_METRIC_CHECKING")
    try:
        with environment(**dict.fromkeys(quiet, "1")), redirect_stdout(StringIO()):
            return tuner.fit()
    finally:
        store.files.remove(f"ray/{name}")


def run_trials(sweep: Sweep, trials: Sequence[Trial], store: Store, runner: Runner) -> dict[str, str]:
    """Features first, so that trials share them; then training under Tune; then the scores of those not stopped.

    Gives why steps failed, by key.
    """
    missing = assignments_for([cell for trial in trials for cell in trial.cells], store)
    features = runner.run([each for each in missing if each.step.kind == "encode"])
    failures = {key: reason(error) for key, error in features.items()}
    for trial in trials:
        for key in trial.training_keys:
            withdraw_stop(store, key)
    stopped = set()
    for result in _tune(sweep, trials, store):
        index = result.config["trial"]
        if result.error:
            failures |= dict.fromkeys(trials[index].training_keys, reason(result.error))
        failures |= dict(result.metrics.get("failures", ()))
        if not result.metrics.get("ended") and not all(map(store.has, trials[index].training_keys)):
            stopped.add(index)
    going = [cell for index, trial in enumerate(trials) if index not in stopped for cell in trial.cells]
    rest = runner.complete([cell for cell in going if failures.keys().isdisjoint(cell.record.steps)])
    return failures | {key: reason(error) for key, error in rest.items()}
