"""While cells run, follows the store: prints their progress and keeps MLflow up to date."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from idiomgrid.cli.options import note
from idiomgrid.pipeline.plan import PlannedCell
from idiomgrid.report.tracking import Tracker, TrackingError
from idiomgrid.store.artifacts import Store
from idiomgrid.store.curves import read_curve

POLL_SECONDS = 3
PRINT_SECONDS = 30
RETRY_SECONDS = 60


class Watcher:
    def __init__(self, cells: Sequence[PlannedCell], store: Store, tracker: Tracker) -> None:
        self._store, self._tracker = store, tracker
        self._unfinished = [planned for planned in cells if not store.has(planned.score.key)]
        # What was there already is no news.
        self._shown = {key: (len(read_curve(store, key)), 0.0) for key in self._training(self._unfinished)}
        self._retry_at = 0.0

    @staticmethod
    def _training(cells: Sequence[PlannedCell]) -> dict[str, str]:
        return {
            step.key: f"{planned.cell.label}: {step.name}"
            for planned in cells
            for step in planned.steps
            if step.runs_on == "trainers"
        }

    def _look(self) -> None:
        changed = []
        for planned in list(self._unfinished):
            grew = [self._show(key, label) for key, label in self._training([planned]).items()]
            finished = self._store.manifest(planned.score.key) is not None
            if finished:
                self._unfinished.remove(planned)
            if finished or any(grew):
                changed.append(planned.record)
        if changed and time.monotonic() >= self._retry_at:
            try:
                self._tracker.sync(changed)
            except TrackingError as error:
                self._retry_at = time.monotonic() + RETRY_SECONDS
                note(f"warning: {error}. The run goes on, and the store keeps everything")

    def _show(self, key: str, label: str) -> bool:
        """Whether the curve has grown."""
        curve = read_curve(self._store, key)
        length, printed = self._shown[key]
        if len(curve) == length or not curve:
            return False
        last = curve[-1]
        if time.monotonic() - printed >= PRINT_SECONDS or last["step"] == last["steps"]:
            printed = time.monotonic()
            validation = f", validation {last['validation_loss']:.3f}" if "validation_loss" in last else ""
            note(f"        {label}, step {last['step']}/{last['steps']}, loss {last['loss']:.3f}{validation}")
        self._shown[key] = len(curve), printed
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
        thread.start()
        try:
            yield
        finally:
            done.set()
        thread.join()
