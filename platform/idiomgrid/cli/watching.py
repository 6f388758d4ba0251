"""While cells run, shows how far their steps are, and keeps MLflow up to date."""

import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

from idiomgrid.cli.options import note
from idiomgrid.pipeline.plan import PlannedCell
from idiomgrid.report.tracking import Tracker, TrackingError
from idiomgrid.store.artifacts import Store
from idiomgrid.store.progress import Status, read_statuses

POLL_SECONDS = 2
PRINT_SECONDS = 30
SYNC_SECONDS = 10
RETRY_SECONDS = 60


class Watcher:
    """Reads only what running steps write, so its requests to the store do not grow with the number of cells."""

    def __init__(self, cells: Sequence[PlannedCell], labels: Mapping[str, str], store: Store, tracker: Tracker) -> None:
        """`labels` names the steps to watch, by key."""
        self._cells, self._labels, self._store, self._tracker = cells, labels, store, tracker
        self._left_by_killed_run = read_statuses(store, labels)
        console = Console(stderr=True, markup=False)
        self._live = Live(console=console, transient=True, redirect_stdout=False, auto_refresh=False)
        self._printed: dict[str, float] = {}
        self.finished: set[str] = set()
        self._synced: set[str] = set()
        self._sync_at = 0.0

    def _look(self) -> None:
        finished = set(self.finished)
        found = read_statuses(self._store, self._labels.keys() - finished)
        statuses = {key: status for key, status in found.items() if status != self._left_by_killed_run.get(key)}
        self._show(statuses)
        if time.monotonic() >= self._sync_at and self._sync((finished - self._synced) | statuses.keys()):
            self._synced = finished

    def _show(self, statuses: Mapping[str, Status]) -> None:
        """A bar for each running step on a terminal. In a log, a line for each now and then."""
        bars = Table.grid(padding=(0, 1))
        for key, status in statuses.items():
            bars.add_row(self._labels[key], ProgressBar(status.total, status.done, width=20), str(status))
            if not self._live.is_started and time.monotonic() >= self._printed.get(key, -PRINT_SECONDS) + PRINT_SECONDS:
                self._printed[key] = time.monotonic()
                note(f"        {self._labels[key]}: {status}")
        self._live.update(bars, refresh=self._live.is_started)

    def _sync(self, changed: set[str]) -> bool:
        """Of the cells that have trained further, or have been scored."""
        records = [planned.record for planned in self._cells]
        try:
            if records := [record for record in records if changed & {*record.artifacts("train"), record.score}]:
                self._tracker.sync(records)
                self._sync_at = time.monotonic() + SYNC_SECONDS
        except TrackingError as error:
            self._sync_at = time.monotonic() + RETRY_SECONDS
            note(f"warning: {error}. The run goes on, and the store keeps everything")
            return False
        return True

    @contextmanager
    def watching(self) -> Iterator[None]:
        done = threading.Event()

        def follow() -> None:
            while not done.wait(POLL_SECONDS):
                # A store that is out of reach fails the steps themselves, which is where it is reported.
                with suppress(OSError):
                    self._look()

        thread = threading.Thread(target=follow, daemon=True)
        with self._live if sys.stderr.isatty() else nullcontext():
            thread.start()
            try:
                yield
            finally:
                done.set()
            thread.join()
