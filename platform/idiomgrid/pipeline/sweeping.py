"""A sweep's trials, which are ordinary cells evaluated on validation data."""

from collections.abc import Sequence
from dataclasses import dataclass
from io import StringIO
from statistics import fmean

from ruamel.yaml import YAML

from idiomgrid.api.metrics.registry import METRICS, key_of
from idiomgrid.api.tasks.base import task_named
from idiomgrid.errors import InputError, suggest
from idiomgrid.models.encoders.cross_settings import CrossEncoderSettings
from idiomgrid.pipeline.grid import Grid, Selection
from idiomgrid.pipeline.plan import PlannedCell, Planner
from idiomgrid.spec.base import Overrides
from idiomgrid.spec.sweep import VALIDATION_LOSS, Sweep
from idiomgrid.store.artifacts import Store
from idiomgrid.store.curves import best_point, read_curve
from idiomgrid.store.steps import Step


def _is_ranker(training: Step) -> bool:
    return any(isinstance(value, CrossEncoderSettings) for _, value in training.settings)


def _validation_errors(training: Step, store: Store) -> list[float]:
    """How badly each finished epoch did. A ranker's loss cannot tell, since it is least when the scores collapse."""
    curve = read_curve(store, training.key)
    if _is_ranker(training):
        return [1 - point["validation_mrr"] for point in curve if "validation_mrr" in point]
    return [point[VALIDATION_LOSS] for point in curve if VALIDATION_LOSS in point]


@dataclass(frozen=True)
class Trial:
    point: Overrides
    cells: list[PlannedCell]

    @property
    def _trainings(self) -> list[Step]:
        by_key = {step.key: step for cell in self.cells for step in cell.steps if step.runs_on == "trainers"}
        return list(by_key.values())

    @property
    def training_keys(self) -> list[str]:
        return [step.key for step in self._trainings]

    @property
    def trains_a_ranker(self) -> bool:
        return any(map(_is_ranker, self._trainings))

    @property
    def epochs(self) -> int:
        return max(cell.cell.settings.training.epochs for cell in self.cells)

    def validation_errors(self, store: Store) -> list[float]:
        """What ASHA compares: the mean over the trial's trainings, for each epoch that all of them have finished."""
        errors = [_validation_errors(step, store) for step in self._trainings]
        return [fmean(epoch) for epoch in zip(*errors, strict=False)]

    def kept_validation_loss(self, store: Store) -> float:
        """The mean loss of the weights that were kept."""
        keeps_best = self.cells[0].cell.settings.training.keep == "best"
        curves = [read_curve(store, key) for key in self.training_keys]
        kept = [(keeps_best and best_point(curve)) or curve[-1] for curve in curves]
        return fmean(point[VALIDATION_LOSS] for point in kept)


def plan_trials(
    sweep: Sweep, grid: Grid, points: Sequence[Overrides], selection: Selection, planner: Planner
) -> list[Trial]:
    grid.plugins.load()
    if sweep.metric not in (known := [VALIDATION_LOSS, *METRICS]):
        raise InputError(f"{sweep.name}: unknown metric {sweep.metric!r}; {suggest(sweep.metric, known)}")
    for name, value in grid.overrides.items():
        decided = any(f"{name}.".startswith(f"{swept}.") for swept in [*sweep.space, "name"])
        if decided or (name == "evaluation.split" and value != "validation"):
            raise InputError(f"{sweep.name}: {name} cannot be set, since the sweep sets it for each trial")
    trials = []
    for point in points:
        label = " ".join(f"{name.rpartition('.')[2]}={value}" for name, value in point.items())
        own = point | {"name": f"{sweep.name}/{label}", "evaluation.split": "validation"}
        cells = Grid(grid.document, grid.overrides | own).cells(selection)
        trials.append(Trial(point, planner.plan(cells, sweep=sweep.name)))
    if (sweep.asha or sweep.metric == VALIDATION_LOSS) and not all(trial.training_keys for trial in trials):
        raise InputError(f"{sweep.name}: these variants have no validation loss; name another metric, without asha")
    if sweep.asha and sweep.asha.grace_epochs >= (epochs := max(trial.epochs for trial in trials)):
        raise InputError(f"{sweep.name}: asha can stop no trial; grace_epochs must be below the {epochs} epochs")
    if len(trials) > 1 and len({tuple(cell.score.key for cell in trial.cells) for trial in trials}) == 1:
        raise InputError(f"{sweep.name}: {', '.join(sweep.space)} changes nothing in these variants")
    return trials


def with_default_metric(sweep: Sweep, trials: Sequence[Trial]) -> Sweep:
    """A sweep of rankers that names no metric goes by the headline: a constant scorer nearly minimises their loss."""
    if "metric" in sweep.model_fields_set or not any(trial.trains_a_ranker for trial in trials):
        return sweep
    settings = trials[0].cells[0].cell.settings
    headline = settings.scoring.headline or (settings.scoring.metrics or task_named(settings.task).metrics)[0]
    return sweep.model_copy(update={"metric": key_of(headline)})


def best_benchmark(sweep: Sweep, grid: Grid, best: Trial) -> str:
    """A benchmark file that evaluates the winning settings on test data, wherever it is saved."""
    chosen = Grid(grid.document, grid.overrides | best.point | {"name": f"{sweep.name}-best"})
    settings = chosen.settings().model_dump(mode="json", exclude_unset=True, exclude={"tracking_uri"})
    settings.get("evaluation", {}).pop("split", None)
    # What was swept must not lose to a model's, a variant's or a condition's own value.
    rows = [*settings["models"], *settings["variants"]]
    for layer in [*(row.get("set", {}) for row in rows), *settings.get("conditions", {}).values()]:
        for name in [*chosen.overrides, "tracking_uri"]:
            layer.pop(name, None)
    # The store is shared, so an address that may hold a password is left to MLFLOW_TRACKING_URI.
    uri = chosen.settings().tracking_uri
    if uri and not set(uri) & set("@?"):
        settings["tracking_uri"] = uri
    text, yaml = StringIO(), YAML()
    yaml.dump(settings, text)
    return text.getvalue()
