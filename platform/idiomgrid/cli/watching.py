"""While cells run, shows how far their steps are, and keeps MLflow up to date."""

import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from queue import SimpleQueue

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TextColumn

from idiomgrid.cli.options import note
from idiomgrid.pipeline.plan import PlannedCell
from idiomgrid.report.tracking import Tracker, TrackingError
from idiomgrid.store.artifacts import Store
from idiomgrid.store.progress import Status, read_statuses

POLL_SECONDS = 2
PRINT_SECONDS = 30
SYNC_SECONDS = 10
RETRY_SECONDS = 60


def _described(status: Status) -> str:
    left = "" if status.seconds_left is None else f"{timedelta(seconds=round(status.seconds_left))} left"
    return ", ".join(filter(None, [f"{status.done}/{status.total} {status.unit}", status.detail, left]))


class Display:
    """A bar for each running step on a terminal. In a log, a line for each now and then."""

    def __init__(self) -> None:
        columns = (
            TextColumn("{task.description}", markup=False),
            BarColumn(20),
            TextColumn("{task.fields[text]}", markup=False),
        )
        self._is_terminal = sys.stderr.isatty()
        self._bars = Progress(
            *columns, console=Console(stderr=True), transient=True, redirect_stdout=False, auto_refresh=False
        )
        self._tasks: dict[str, TaskID] = {}
        self._printed: dict[str, float] = {}

    def show(self, key: str, label: str, status: Status) -> None:
        if self._is_terminal:
            if key not in self._tasks:
                self._bars.start()
                self._tasks[key] = self._bars.add_task(label, text="")
            text = _described(status)
            self._bars.update(self._tasks[key], completed=status.done, total=status.total, text=text, refresh=True)
        elif time.monotonic() - self._printed.get(key, -PRINT_SECONDS) >= PRINT_SECONDS:
            self._printed[key] = time.monotonic()
            note(f"        {label}: {_described(status)}")

    def hide(self, key: str) -> None:
        if key in self._tasks:
            self._bars.remove_task(self._tasks.pop(key))
            self._bars.refresh()

    def close(self) -> None:
        if self._bars.live.is_started:
            self._bars.stop()


class Watcher:
    """Reads only what running steps write, so its requests to the store do not grow with the number of cells."""

    def __init__(self, cells: Sequence[PlannedCell], labels: Mapping[str, str], store: Store, tracker: Tracker) -> None:
        """`labels` names the steps to watch, by key."""
        self._cells, self._labels, self._store, self._tracker = cells, dict(labels), store, tracker
        self._display = Display()
        # What a killed run left is no news.
        self._seen = read_statuses(store, labels)
        self._finished: SimpleQueue[str] = SimpleQueue()
        self._changed: set[str] = set()
        self._sync_at = 0.0

    def finished(self, key: str) -> None:
        self._finished.put(key)

    def _look(self) -> None:
        statuses = read_statuses(self._store, self._labels)
        ended = set(self._seen) - set(statuses)
        while not self._finished.empty():
            ended.add(key := self._finished.get())
            statuses.pop(key, None)
            self._labels.pop(key, None)
        for key in ended:
            self._display.hide(key)
        advanced = [key for key, status in statuses.items() if status != self._seen.get(key)]
        for key in advanced:
            self._display.show(key, self._labels[key], statuses[key])
        self._seen = statuses
        self._changed |= {*ended, *advanced}
        if time.monotonic() >= self._sync_at:
            self._sync()

    def _sync(self) -> None:
        """Of the cells that have trained further, or have been scored."""
        records = [planned.record for planned in self._cells]
        changed = [record for record in records if self._changed & {*record.artifacts("train"), record.score}]
        try:
            if changed:
                self._tracker.sync(changed)
            self._changed, self._sync_at = set(), time.monotonic() + SYNC_SECONDS
        except TrackingError as error:
            self._sync_at = time.monotonic() + RETRY_SECONDS
            note(f"warning: {error}. The run goes on, and the store keeps everything")

    @contextmanager
    def watching(self) -> Iterator[None]:
        done = threading.Event()

        def follow() -> None:
            while not done.wait(POLL_SECONDS):
                # A store that is out of reach fails the steps themselves, which is where it is reported.
                with suppress(OSError):
                    self._look()

        thread = threading.Thread(target=follow, daemon=True)
        thread.start()
        try:
            yield
            done.set()
            thread.join()
        finally:
            done.set()
            self._display.close()
