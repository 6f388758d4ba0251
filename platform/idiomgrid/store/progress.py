"""How a long step says how far it is, and saves its work in parts so that a killed run loses little."""

import json
import os
import shutil
import time
import uuid
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from pydantic import BaseModel, ValidationError

from idiomgrid.store.artifacts import DamagedArtifactError, Manifest, Store, progress_folder

if TYPE_CHECKING:
    from idiomgrid.store.steps import Job

T = TypeVar("T")

REPORT_SECONDS = 2.0
SAVE_SECONDS = 30.0
_RESULTS_FILE = "part-results.json"


class Status(BaseModel):
    """How far a running step is."""

    done: int
    total: int
    unit: str
    seconds_left: float | None = None
    detail: str = ""

    def __str__(self) -> str:
        left = "" if self.seconds_left is None else f"{timedelta(seconds=round(self.seconds_left))} left"
        return ", ".join(filter(None, [f"{self.done}/{self.total} {self.unit}", self.detail, left]))


def read_statuses(store: Store, keys: Collection[str]) -> dict[str, Status]:
    """The status of each of these steps that is under way, or was when its run was killed."""
    found = {}
    for key in set(store.files.names(progress_folder(""))) & set(keys):
        with suppress(ValidationError):
            found[key] = Status.model_validate_json(store.files.read(f"{progress_folder(key)}/status.json") or b"")
    return dict(sorted(found.items()))


class Progress:
    """Tells the driver, through the store, how far a step is. A step that ends within moments writes nothing."""

    def __init__(self, store: Store, key: str, total: int, unit: str, done: int = 0) -> None:
        self._store, self._path = store, f"{progress_folder(key)}/status.json"
        self._total, self._unit, self._done, self._resumed_at = total, unit, done, done
        self._started = self._reported = time.monotonic()

    def advance(self, count: int = 1, detail: str = "") -> None:
        """Counts more units as done. `detail` is shown beside the count."""
        self._done += count
        now = time.monotonic()
        if now - self._reported < REPORT_SECONDS:
            return
        self._reported = now
        fresh = self._done - self._resumed_at
        left = (now - self._started) / fresh * (self._total - self._done) if fresh else None
        status = Status(done=self._done, total=self._total, unit=self._unit, seconds_left=left, detail=detail)
        self._store.files.write_if_possible(self._path, status.model_dump_json().encode())


def track(job: "Job[Any]", items: Collection[T], unit: str) -> Iterator[T]:
    """The items, each counted as done when the next is asked for."""
    progress = Progress(job.store, job.step.key, len(items), unit)
    for item in items:
        yield item
        progress.advance()


def in_parts(
    job: "Job[Any]",
    items: Mapping[str, T],
    work: Callable[[list[T]], Sequence[Any] | None],
    unit: str,
    batch_size: int = 1,
) -> dict[str, Any]:
    """Calls `work` on each batch of the items, in their order, but for those that an earlier attempt has saved.

    `work` gives a result for each item of its batch, or writes new files into `job.output.folder`, or both. Results
    come back by the items' names, as JSON gives them back: tuples are lists. Batches are the same whether or not the
    step was interrupted. A step that calls this twice gives each call a `unit` of its own.
    """
    parts = _Parts(job, unit)
    results = parts.restore()
    names = list(items)
    batches = [names[start : start + batch_size] for start in range(0, len(names), batch_size)]
    batches = [batch for batch in batches if not all(name in results for name in batch)]
    progress = Progress(job.store, job.step.key, len(names), unit, done=len(names) - sum(map(len, batches)))
    unsaved: dict[str, Any] = {}
    saved_at = time.monotonic()
    for batch in batches:
        given = work([items[name] for name in batch])
        found = dict.fromkeys(batch) if given is None else dict(zip(batch, json.loads(json.dumps(given)), strict=True))
        results |= found
        unsaved |= found
        progress.advance(len(batch))
        if time.monotonic() - saved_at >= SAVE_SECONDS:
            parts.save(unsaved)
            unsaved, saved_at = {}, time.monotonic()
    return {name: results[name] for name in names}


class _Parts:
    """Each part is an artifact in a small store of the step's own, which goes when the step is published."""

    def __init__(self, job: "Job[Any]", unit: str) -> None:
        self._folder, self._draft, self._output = progress_folder(job.step.key), job.output, job.output.folder
        self._store = Store(job.store.files.shown(self._folder), repairs=job.store.repairs)
        # An input that was made again, such as weights trained on a GPU, need not be what it was.
        inputs = {role: job.store.manifest(step.key) for role, step in job.step.inputs.items()}
        self._recipe = {"unit": unit, "inputs": {role: made and made.attempt for role, made in inputs.items()}}
        self._known: set[Path] = set()

    def restore(self) -> dict[str, Any]:
        results: dict[str, Any] = {}
        for key in self._store.files.names("artifacts"):
            manifest = self._store.manifest(key)
            if manifest and manifest.recipe == self._recipe:
                with suppress(DamagedArtifactError):
                    folder = self._store.open(key)
                    _link(_files(folder) - {Path(_RESULTS_FILE)}, folder, self._output)
                    results |= json.loads((folder / _RESULTS_FILE).read_bytes())
                    self._note(manifest)
        self._known = _files(self._output)
        return results

    def save(self, results: Mapping[str, Any]) -> None:
        new = _files(self._output) - self._known
        key = f"part-{uuid.uuid4().hex}"
        with self._store.create(key, self._recipe) as draft:
            draft.partial = True
            (draft.folder / _RESULTS_FILE).write_text(json.dumps(results), encoding="utf-8")
            _link(new, self._output, draft.folder)
        self._known |= new
        self._note(self._store.required(key))

    def _note(self, part: Manifest) -> None:
        """So that a bucket copies these files into the artifact, and they are not sent again."""
        for name, digest in part.digests.items():
            self._draft.saved[name, digest] = f"{self._folder}/{part.folder}/{name}"


def _files(folder: Path) -> set[Path]:
    return {path.relative_to(folder) for path in folder.rglob("*") if path.is_file()}


def _link(names: set[Path], source: Path, target: Path) -> None:
    """Picture features take gigabytes, so they are copied only where the file system has no hard links."""
    for name in names:
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        (target / name).unlink(missing_ok=True)
        try:
            os.link(source / name, target / name)
        except OSError:
            shutil.copyfile(source / name, target / name)
