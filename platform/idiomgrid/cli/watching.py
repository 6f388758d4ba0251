"""While cells run, shows how far their steps are, and keeps MLflow up to date."""

import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from datetime import timedelta
from queue import SimpleQueue

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

from idiomgrid.cli.options import note
from idiomgrid.pipeline.plan import PlannedCell
from idiomgrid.report.tracking import Tracker, TrackingError
from idiomgrid.store.artifacts import Store
from idiomgrid.store.background import Repeated
from idiomgrid.store.progress import Status, read_statuses

POLL_SECONDS = 2
PRINT_SECONDS = 25
STALE_SECONDS = 60
SYNC_SECONDS = 10
RETRY_SECONDS = 60

Activity = tuple[Sequence[str], Sequence[str]]
"""The keys of the steps under way, and what the run waits for."""


class Watcher:
    """Reads only what running steps write, so its requests to the store do not grow with the number of cells."""

    def __init__(self, cells: Sequence[PlannedCell], labels: Mapping[str, str], store: Store, tracker: Tracker) -> None:
        """`labels` names the steps to watch, by key."""
        self._cells, self._labels, self._store, self._tracker = cells, labels, store, tracker
        self.activity: Callable[[], Activity] = lambda: ([], ["starting"])
        self._left_by_killed_run = read_statuses(store, labels)
        console = Console(stderr=True, markup=False)
        self._live = Live(console=console, transient=True, redirect_stdout=False, auto_refresh=False)
        self._started: dict[str, float] = {}
        self._news: dict[str, tuple[Status, float]] = {}
        self._ended: set[str] = set()
        self._changed: SimpleQueue[str] = SimpleQueue()
        self._printed_at, self._sync_at = time.monotonic(), 0.0

    def finished(self, key: str, *, for_good: bool = True) -> None:
        self._changed.put(key)
        if for_good:
            self._ended.add(key)

    def _look(self) -> None:
        (running, obstacles), now = self.activity(), time.monotonic()
        found = read_statuses(self._store, self._labels.keys() - set(self._ended))
        statuses = {key: status for key, status in found.items() if status != self._left_by_killed_run.get(key)}
        for key, status in statuses.items():
            if key not in self._news or self._news[key][0] != status:
                self._news[key] = status, now
                self._changed.put(key)
            silence = round(now - self._news[key][1])
            if silence > STALE_SECONDS:
                # Its worker may be lost, and then its estimate no longer holds.
                stale = {"seconds_left": None, "detail": f"no news for {timedelta(seconds=silence)}"}
                statuses[key] = status.model_copy(update=stale)
        self._started = {key: self._started.get(key, now) for key in running if key in self._labels}
        # A step that loads a model, or makes one long request, has no status.
        lines = [
            f"{self._labels[key]}: running for {timedelta(seconds=round(now - started))}"
            for key, started in self._started.items()
            if key not in statuses
        ]
        self._show(statuses, [*lines, *obstacles])

    def _show(self, statuses: Mapping[str, Status], lines: Sequence[str]) -> None:
        """A bar for each running step on a terminal. In a log, a line for each now and then."""
        if self._live.is_started:
            bars = Table.grid(padding=(0, 1))
            for key, status in statuses.items():
                bars.add_row(self._labels[key], ProgressBar(status.total, status.done, width=20), str(status))
            self._live.update(Group(bars, *lines), refresh=True)
        elif time.monotonic() >= self._printed_at + PRINT_SECONDS:
            self._printed_at = time.monotonic()
            described = [f"{self._labels[key]}: {status}" for key, status in statuses.items()]
            for line in [*described, *lines] or [f"{len(self._labels.keys() - set(self._ended))} steps are left"]:
                note(f"        {line}")

    def _sync(self) -> None:
        """Of the cells that have trained further, or have been scored."""
        if time.monotonic() < self._sync_at:
            return
        changed = {self._changed.get() for _ in range(self._changed.qsize())}
        records = [planned.record for planned in self._cells]
        records = [record for record in records if changed & {*record.artifacts("train"), record.score}]
        try:
            if records:
                self._tracker.sync(records)
                self._sync_at = time.monotonic() + SYNC_SECONDS
        except TrackingError as error:
            self._sync_at = time.monotonic() + RETRY_SECONDS
            for key in changed:
                self._changed.put(key)
            note(f"warning: {error}. The run goes on, and the store keeps everything")

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Shows progress and updates MLflow until the block ends."""
        display = self._live if sys.stderr.isatty() else nullcontext()
        # Apart, so that a slow MLflow does not hold up the progress.
        with display, _polling(self._look), _polling(self._sync):
            yield


def _polling(action: Callable[[], None]) -> Repeated:
    def attempt() -> None:
        # A store that is out of reach fails the steps themselves, which is where it is reported.
        with suppress(OSError):
            action()

    return Repeated(attempt, POLL_SECONDS)
