"""`idiomgrid sweep`"""

import argparse
from statistics import fmean
from typing import TYPE_CHECKING

from idiomgrid.cli import options
from idiomgrid.pipeline.grid import Grid, find_document
from idiomgrid.spec.data import data_location
from idiomgrid.spec.loading import overridden
from idiomgrid.spec.shipped import SHIPPED
from idiomgrid.spec.sweep import VALIDATION_LOSS, Sweep
from idiomgrid.store.artifacts import Store

if TYPE_CHECKING:
    from idiomgrid.pipeline.sweeping import Trial

_OWN = "sweep."


def register(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser("sweep", help="search a benchmark's settings with Ray Tune, on validation data")
    parser.add_argument("sweep", metavar="SWEEP", help="a shipped name or a YAML file")
    options.add_data(parser)
    options.add_set(parser)
    options.add_store(parser)
    options.add_selection(parser)
    parser.set_defaults(handler=sweep)


def _load(args: argparse.Namespace) -> tuple[Sweep, Grid]:
    """`--set` changes the benchmark, and `--set sweep.KEY` the sweep itself."""
    given = options.overrides(args)
    own = {name.removeprefix(_OWN): given.pop(name) for name in list(given) if name.startswith(_OWN)}
    document = find_document(args.sweep, SHIPPED / "sweeps")
    settings = document.validate(Sweep, overridden(document.content(), own))
    fixed = dict(settings.set)
    if isinstance(fixed.get("data.path"), str):
        fixed["data.path"] = str(data_location(fixed["data.path"], document.path.parent))
    return settings, Grid(find_document(settings.benchmark, beside=document.path.parent), fixed | given)


def sweep(args: argparse.Namespace) -> int:
    from idiomgrid.cli.session import Session
    from idiomgrid.cluster.local import smallest_gpu
    from idiomgrid.cluster.tune import draw_points, run_trials
    from idiomgrid.pipeline.plan import Planner
    from idiomgrid.pipeline.preflight import writable_store
    from idiomgrid.pipeline.sweeping import best_benchmark, plan_trials, with_default_metric
    from idiomgrid.report.sweeps import TrialOutcome, conclude, sweep_folder

    settings, grid = _load(args)
    store = writable_store(args.out)
    selection = options.selection(args, ["model", "variant", "seed"])
    planner = Planner(store, ask_hub=True, gpu=smallest_gpu)
    trials = plan_trials(settings, grid, draw_points(settings), selection, planner)
    settings = with_default_metric(settings, trials)
    session = Session([cell for trial in trials for cell in trial.cells], store)
    failures: dict[str, str] = {}
    if session.missing:
        with session.running(on_ray=True) as runner:
            failures = run_trials(settings, trials, store, runner)
    status = session.publish(failures)

    outcomes = [
        TrialOutcome(
            trial.point, *_outcome(trial, settings.metric, failures, store), [cell.record for cell in trial.cells]
        )
        for trial in trials
    ]
    best, folder = trials[conclude(store, settings.name, settings.metric, outcomes)], sweep_folder(settings.name)
    store.files.write(f"{folder}/best.yaml", best_benchmark(settings, grid, best).encode())
    options.note(f"The plot and best.yaml, a benchmark with the best settings, are in {store.files.location}/{folder}")
    return status


def _outcome(trial: "Trial", metric: str, failures: dict[str, str], store: Store) -> tuple[float | None, str]:
    """The mean over the trial's cells, and its status."""
    from idiomgrid.report.leaderboard import cell_scores

    if any(key in failures for cell in trial.cells for key in cell.record.steps):
        return None, "failed"
    if not all(map(store.has, trial.training_keys)):
        return None, "stopped early"
    if metric == VALIDATION_LOSS:
        return trial.kept_validation_loss(store), "done"
    values = [cell_scores(store, cell.record).get(metric) for cell in trial.cells]
    known = [value for value in values if value is not None]
    return (fmean(known), "done") if known == values else (None, f"no {metric}")
