"""Makes MLflow match the store.

A run's last write is a tag that names the state it shows. Whatever is cut short before that is simply written again.
"""

import json
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import chain
from typing import Any

from idiomgrid.errors import InputError
from idiomgrid.report.identity import cell_identity
from idiomgrid.report.results import Result, read_result, read_results
from idiomgrid.report.rows import Row
from idiomgrid.report.tracking import contents, views
from idiomgrid.report.tracking.backend import TrackingBackend
from idiomgrid.spec.base import digest
from idiomgrid.store import migrate
from idiomgrid.store.artifacts import Store
from idiomgrid.store.cells import CellRecord, read_cells
from idiomgrid.store.curves import Point, read_curve

CELL, STATE, POINTS, SWEEP = "idiomgrid.cell", "idiomgrid.state", "idiomgrid.points", "idiomgrid.sweep"
ITEM_TABLE = "items.json"


class TrackingError(Exception):
    """MLflow could not be reached or written. Nothing is lost: the next sync publishes what is missing."""


class Tracker:
    def __init__(self, store: Store, tracking_uri: str | None = None) -> None:
        self.store = store
        self.backend = TrackingBackend(store, tracking_uri)

    @property
    def location(self) -> str:
        """Where the runs are, for users."""
        if not self.backend.is_ours:
            return self.backend.redacted(self.backend.uri)
        advice = " (on this machine only; set MLFLOW_TRACKING_URI to share it)"
        return f"{self.backend.database}{'' if self.store.files.is_local else advice}"

    def check(self) -> None:
        if not self.backend.is_ours:
            with self._writing():
                self.backend.client.search_experiments(max_results=1)

    def sync(self, records: Sequence[CellRecord]) -> int:
        """Returns how many runs changed. A cell that was scored again has one run, which shows the newest scores."""
        newest = {cell_identity(one): one for one in sorted(records, key=lambda one: one.last_run or one.created)}
        states = {cell: self._state(record) for cell, record in newest.items()}
        with self._writing():
            stale = [cell for cell in newest if self._shown.get(cell) != states[cell]]
        for cell in stale:
            with self._writing():
                self._publish(newest[cell], states[cell])
        return len(stale)

    def failed(self, record: CellRecord, reason: str, status: str = "FAILED") -> None:
        self.sync([record])
        with self._writing():
            run_id = self._run(record).info.run_id
            # Forgetting the state lets the next attempt open the run again.
            self.backend.client.set_tag(run_id, STATE, "failed")
            self.backend.client.set_tag(run_id, "failure", self.backend.redacted(reason)[: contents.LONGEST_VALUE])
            self.backend.client.set_terminated(run_id, status)

    def present(self, records: Sequence[CellRecord], page: str, *, has_overview: bool = False) -> None:
        """Gives one experiment its views and its page. The page joins the first scored run, so as to add no run."""
        results = read_results(self.store, records)
        if not results:
            return
        self.sync([result.record for result in results])
        # Older scores of a cell are no longer in its run.
        shown = {cell_identity(one.record): one for one in sorted(results, key=lambda one: one.last_run)}
        curves = next(filter(any, (self._curves(result.record) for result in results)), [])
        losses = list(dict.fromkeys(name for name, _, _ in contents.curve_points(curves, [0] * len(curves))))
        with self._writing():
            client, run = self.backend.client, self._run(results[0].record).info
            client.log_text(run.run_id, page, views.PAGE)
            tags = views.experiment_tags(
                run.experiment_id, run.run_id, [*shown.values()], losses, has_overview=has_overview
            )
            for name, value in tags.items():
                client.set_experiment_tag(run.experiment_id, name, value)

    def address(self, record: CellRecord) -> str | None:
        """Where below MLflow's root this cell's experiment opens. None until it is presented."""
        with self._writing():
            experiment = self.backend.client.get_experiment_by_name(contents.experiment_name(record))
        return experiment.tags.get(views.OPENING_TAG) if experiment else None

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            with self.backend.lock:
                yield
        except InputError:
            raise
        except Exception as error:  # MLflow passes on the errors of requests, SQLAlchemy, boto3 and more.
            cause = self.backend.redacted(str(error)).partition("\n")[0][:300]
            raise TrackingError(f"MLflow at {self.location} cannot be used: {cause}") from None  # It may hold a secret.

    def _state(self, record: CellRecord) -> str:
        """What a cell's run is to show, in a text that changes whenever that does."""
        manifest = self.store.manifest(record.score)
        if manifest:
            return f"scored {manifest.attempt} {digest([record.data, contents.VERSION])[:8]}"
        points = chain.from_iterable(self._curves(record))
        return f"running {sum(map(len, points))}"

    def _curves(self, record: CellRecord) -> list[list[Point]]:
        return [read_curve(self.store, key) for key in record.artifacts("train")]

    @cached_property
    def _shown(self) -> dict[str, str]:
        """The state that each cell's run shows."""
        if self.backend.is_ours:
            return dict(self.backend.local_tags(CELL, STATE))  # type: ignore[arg-type]
        shown: dict[str, str] = {}
        experiments = [experiment.experiment_id for experiment in self._all("search_experiments")]
        for run in self._all("search_runs", experiments, f"tags.`{CELL}` LIKE '%'") if experiments else ():
            cell = run.data.tags[CELL]
            shown[cell] = "twice" if cell in shown else run.data.tags.get(STATE, "")
        return shown

    def _all(self, search: str, *arguments: Any) -> Iterator[Any]:
        token = None
        while True:
            page = getattr(self.backend.client, search)(*arguments, page_token=token)
            yield from page
            token = page.token
            if not token:
                return

    def _publish(self, record: CellRecord, state: str) -> None:
        client, run = self.backend.client, self._run(record)
        run_id, tags = run.info.run_id, run.data.tags
        if tags.get(STATE) != state:
            from mlflow.entities import Metric, Param, RunTag

            curves = self._curves(record)
            points = contents.curve_points(curves, json.loads(tags.get(POINTS, "null")) or [0] * len(curves))
            # A point always gets the same time, so that MLflow ignores it when it is sent twice.
            metrics = [Metric(name, value, run.info.start_time + step, step) for name, value, step in points]
            new = [Param(*pair) for pair in contents.parameters(record).items() if pair[0] not in run.data.params]
            client.log_batch(run_id, metrics, new)
            if "failure" in tags:
                client.delete_tag(run_id, "failure")
            result = read_result(self.store, record)
            if result:
                self._publish_result(run, result)
            elif run.info.status != "RUNNING":
                client.update_run(run_id, "RUNNING")
            client.log_batch(run_id, tags=[RunTag(POINTS, json.dumps(list(map(len, curves)))), RunTag(STATE, state)])
        self._shown[cell_identity(record)] = state

    def _publish_result(self, run: Any, result: Result) -> None:
        from mlflow.entities import Metric, RunTag

        client, run_id, now = self.backend.client, run.info.run_id, round(time.time() * 1000)
        table = json.dumps([{"path": ITEM_TABLE, "type": "table"}])
        row = Row.of(result)
        tags = contents.result_tags(row) | {"mlflow.loggedArtifacts": table}
        metrics = [Metric(name, value, now, 0) for name, value in contents.figures(row).items()]
        client.log_batch(run_id, metrics, tags=[RunTag(name, value) for name, value in tags.items() if value])
        for name in (name for name, value in tags.items() if not value and name in run.data.tags):
            client.delete_tag(run_id, name)
        client.log_artifact(run_id, str(result.items_file))
        client.log_text(run_id, json.dumps(contents.item_table(result)), ITEM_TABLE)
        # So that Duration is what the cell's work took, whenever it is published.
        client.set_terminated(run_id, end_time=run.info.start_time + round(1000 * result.cost.get("seconds", 0)))

    def _run(self, record: CellRecord) -> Any:
        experiment = self._experiment(contents.experiment_name(record))
        tags = contents.names(record)
        if record.sweep:
            parent = self._only_run(experiment, SWEEP, experiment, record.sweep, {}, record.created)
            if parent.info.status == "RUNNING":
                self.backend.client.set_terminated(parent.info.run_id)
            tags["mlflow.parentRunId"] = parent.info.run_id
        cell = cell_identity(record)
        for former in self._former_tags.pop(cell, ()):
            for run in self.backend.client.search_runs([experiment], f"tags.`{CELL}` = '{former}'"):
                self.backend.client.set_tag(run.info.run_id, CELL, cell)
                self.backend.client.set_tag(run.info.run_id, STATE, "")
        return self._only_run(experiment, CELL, cell, contents.run_name(record), tags, record.created)

    @cached_property
    def _former_tags(self) -> dict[str, list[str]]:
        """A run that an older release tagged otherwise is taken over, not repeated."""
        tags: dict[str, list[str]] = {}
        for record in read_cells(self.store):
            former = migrate.run_tag(record)
            if former:
                tags.setdefault(cell_identity(record), []).append(former)
        return tags

    def _only_run(self, experiment: str, tag: str, value: str, name: str, tags: dict[str, str], start: float) -> Any:
        """Jobs on different machines share no lock, so both may make a run: then the oldest stays."""
        client = self.backend.client
        search = ([experiment], f"tags.`{tag}` = '{value}'")
        runs = client.search_runs(*search)
        if not runs:
            tags = {tag: value, "mlflow.source.name": "idiomgrid"} | tags
            client.create_run(experiment, round(1000 * start), tags, name)
            runs = client.search_runs(*search)
        oldest, *others = sorted(runs, key=lambda run: (run.info.start_time, run.info.run_id))
        for run in others:
            client.delete_run(run.info.run_id)
        return oldest

    def _experiment(self, name: str) -> str:
        from mlflow.exceptions import MlflowException

        client = self.backend.client
        experiment = client.get_experiment_by_name(name)
        if experiment is None:
            try:
                tags = {"mlflow.experimentKind": "custom_model_development"}
                return client.create_experiment(name, self.backend.artifact_location(name), tags)
            except MlflowException:
                # Another job may have been quicker.
                experiment = client.get_experiment_by_name(name)
                if experiment is None:
                    raise
        if experiment.lifecycle_stage == "deleted":
            client.restore_experiment(experiment.experiment_id)
        return experiment.experiment_id
