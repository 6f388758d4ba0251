"""What commands do around the work itself: checks before it, progress during it, publishing after it."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager

from idiomgrid.cli.options import note
from idiomgrid.cli.watching import Watcher
from idiomgrid.cluster.assignments import Assignment, assignments_for
from idiomgrid.cluster.local import needs_ray, smallest_gpu
from idiomgrid.cluster.runner import Runner
from idiomgrid.engine.scoring.stored import read_summary
from idiomgrid.errors import InputError, reason
from idiomgrid.pipeline.plan import PlannedCell, Planner, register, warnings
from idiomgrid.pipeline.preflight import prepare, writable_store
from idiomgrid.report.leaderboard import cell_scores
from idiomgrid.report.tracking import Tracker, TrackingError
from idiomgrid.spec.benchmark import Cell
from idiomgrid.store.artifacts import Store
from idiomgrid.store.curves import describe_losses, read_curve
from idiomgrid.store.leases import holding
from idiomgrid.store.steps import Step

SHOWN_SCORES = 3


def run_grid(cells: Sequence[Cell], out: str) -> "Session":
    """Runs what the store lacks of these cells. Raises InputError before any work; a cell that fails is listed."""
    store = writable_store(out)
    session = Session(Planner(store, ask_hub=True, gpu=smallest_gpu).plan(cells), store)
    session.complete()
    return session


class Session:
    def __init__(self, cells: Sequence[PlannedCell], store: Store) -> None:
        self.cells, self.store = cells, store
        for warning in warnings(cells):
            note(f"warning: {warning}")
        prepare(cells, store)
        self.missing = assignments_for(cells, store)
        uri, *others = {planned.cell.settings.tracking_uri for planned in cells}
        if others:
            raise InputError("a run has one tracking_uri; give it at the top of the benchmark, not for some cells")
        self._tracker = Tracker(store, uri)
        try:
            self._tracker.check()
        except TrackingError as error:
            raise InputError(f"{error}. Start it, or change tracking_uri or MLFLOW_TRACKING_URI") from None
        self.failed: list[tuple[str, str]] = []
        """The label of each cell that failed, and why."""
        self._started = time.monotonic()

    def say(self, message: str) -> None:
        minutes, seconds = divmod(round(time.monotonic() - self._started), 60)
        note(f"{minutes:4d}:{seconds:02d} {message}")

    @contextmanager
    def running(self, *, on_ray: bool = False) -> Iterator[Runner]:
        """Starts Ray only if the caller or the work needs it."""
        self.say(f"{len(self.cells)} cells, {len(self.missing)} steps to do; the store is {self.store.files.location}")
        labels = {each.step.key: each.label for each in self.missing}
        self._watcher = Watcher(self.cells, labels, self.store, self._tracker)
        with ExitStack() as stack:
            stack.enter_context(holding(self.store, {key for planned in self.cells for key in planned.record.steps}))
            stack.enter_context(self._watcher.watching())
            if on_ray or needs_ray(self.missing):
                from idiomgrid.cluster.connection import connect
                from idiomgrid.cluster.preflight import check_cluster

                stack.enter_context(connect())
                check_cluster(self.missing, self.store)
            register(self.cells, self.store)
            runner = Runner(self.store, self._finished)
            self._watcher.activity = runner.activity
            yield runner

    def complete(self) -> int:
        """Runs what is missing, publishes, and gives the exit status."""
        if not self.missing:
            return self.publish({})
        with self.running() as runner:
            failures = runner.complete(self.cells)
        return self.publish({key: reason(error) for key, error in failures.items()})

    def _finished(self, assignment: Assignment, error: Exception | None) -> None:
        self.say(f"{assignment.label} {'FAILED' if error else ', '.join(['done', *self._figures(assignment.step)])}")
        self._watcher.finished(assignment.step.key, for_good=not assignment.unjudged)

    def _figures(self, step: Step) -> list[str]:
        """A training's last losses, or a cell's first few scores."""
        if step.runs_on == "trainers":
            return [describe_losses(point) for point in read_curve(self.store, step.key)[-1:]]
        record = next((planned.record for planned in self.cells if planned.score.key == step.key), None)
        scores = cell_scores(self.store, record) if record else {}
        if not scores:
            return []
        headline = read_summary(self.store, step.key).headline
        return [f"{key} {scores[key]:.3f}" for key in sorted(scores, key=lambda key: key != headline)[:SHOWN_SCORES]]

    def publish(self, failures: Mapping[str, str]) -> int:
        """Takes why steps failed, by key. Says which cells that cost, and gives the exit status."""
        register(self.cells, self.store)
        failed = [
            (planned, why)
            for planned in self.cells
            for why in dict.fromkeys(failures[key] for key in planned.record.steps if key in failures)
        ]
        self.failed = [(planned.cell.label, why) for planned, why in failed]
        for label, why in self.failed:
            note(f"failed: {label}: {why}")
        unjudged = []
        for planned in self.cells:
            scores = self.store.manifest(planned.score.key)
            if scores and scores.partial:
                unjudged.append(planned)
        for planned in unjudged:
            note(f"warning: {planned.cell.label}: some verdicts are missing, and the next run asks for them again")
        try:
            records = [planned.record for planned in self.cells]
            if self._tracker.sync(records) or self.missing:
                from idiomgrid.report.html import log_page

                log_page(self._tracker, records)
            for planned, why in failed:
                self._tracker.failed(planned.record, why)
            for planned in self.cells:
                unscored = self.store.manifest(planned.score.key) is None
                if planned.sweep and unscored and failures.keys().isdisjoint(planned.record.steps):
                    self._tracker.failed(planned.record, "stopped early by the sweep", "KILLED")
        except TrackingError as error:
            note(f"warning: {error}. Nothing is lost: the next run publishes what is missing")
        return 1 if failed else 0
