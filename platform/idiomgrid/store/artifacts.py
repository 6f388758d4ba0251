"""The store: each artifact is a folder of files that counts only once its manifest is written.

Every writer fills a folder of its own and then writes the manifest, under a lock. So a crash or a second job on the
same store never leaves a mixed artifact, nor replaces a finished one.
"""

import hashlib
import json
import os
import shutil
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock

from idiomgrid.errors import InputError
from idiomgrid.store.files import file_digest, writing
from idiomgrid.store.manifests import MANIFEST_FORMAT, DamagedArtifactError, Manifest, StoreReader
from idiomgrid.store.migrate import is_outdated

FORMAT_VERSION = 1
DEFAULT_LOCATION = "idiomgrid-store"
_COSTS = ("seconds", "gpu_hours", "peak_memory_bytes")


@dataclass
class Draft:
    """An artifact in the making."""

    folder: Path
    meta: dict[str, Any] = field(default_factory=dict)
    partial: bool = False
    format: int = MANIFEST_FORMAT
    saved: dict[tuple[str, str], str] = field(default_factory=dict)
    """Files that the store has already, as parts: each one's name and digest, to its path there."""
    builds_on: Manifest | None = None
    """A partial artifact whose work this one takes over, and whose cost with it."""


def progress_folder(key: str) -> str:
    """Holds what an unfinished step has saved, until its artifact is published."""
    return f"progress/{key}"


class Store(StoreReader):
    """A folder or a bucket of artifacts.

    Args:
        location: A path or an s3:// URI.
        repairs: Whether a damaged artifact is discarded, so that a run makes it again. Without it, reading changes
            nothing in the store.
    """

    def __init__(self, location: str | Path = DEFAULT_LOCATION, repairs: bool = False) -> None:
        super().__init__(str(location))
        self.repairs = repairs
        self.files.was_reached = repairs  # A run's workers open a store that its driver has reached.
        self._verified: set[str] = set()
        try:
            marker = self.files.read("store.json")
        except OSError as error:
            raise InputError(f"{location}: the store cannot be read: {error}") from None
        self.exists = marker is not None
        store_format = FORMAT_VERSION
        try:
            if marker is not None:
                store_format = int(json.loads(marker)["format"])
        except (ValueError, KeyError, TypeError):
            self.warn_of_damage(
                "store.json", f"The store is read as format {FORMAT_VERSION}; `idiomgrid run` repairs it"
            )
        if store_format > FORMAT_VERSION:
            raise InputError(f"{location}: this store was written by a newer idiomgrid; upgrade to open it")

    def __reduce__(self) -> tuple[type["Store"], tuple[str, bool]]:
        return Store, (self.files.location, self.repairs)

    def initialise(self) -> None:
        """Marks the location as a store, and prepares it for a run."""
        self.files.write("store.json", json.dumps({"format": FORMAT_VERSION}).encode())
        self.exists = self.repairs = self.files.was_reached = True
        self.damage.pop("store.json", None)

    def cost(self, key: str) -> dict[str, Any]:
        """The `seconds`, `gpu_hours` and `peak_memory_bytes` of a step, where known, even if its cache is deleted."""
        kept = self.files.read(f"costs/{key}.json") if is_cache(key) else None
        if kept is not None:
            try:
                return json.loads(kept)
            except ValueError:
                self.warn_of_damage(
                    f"costs/{key}.json", "Costs may be too low; `idiomgrid run` repairs it, or delete it"
                )
        manifest = self.manifest(key)
        return {name: manifest.meta[name] for name in _COSTS if name in manifest.meta} if manifest else {}

    def keep_cost(self, key: str) -> None:
        """Notes a cache's cost outside it. The first note stays, so that filling the cache again changes no report."""
        cost = self.cost(key) if is_cache(key) else None
        if cost:
            self.files.write(f"costs/{key}.json", json.dumps(cost).encode())

    def has(self, key: str) -> bool:
        """Whether the artifact is finished, with files of the right sizes. `open` checks their content."""
        manifest = self.manifest(key)
        if manifest is None or not self.is_final(manifest):
            return False
        return manifest.sizes.items() <= self.files.sizes(manifest.folder).items()

    def is_final(self, manifest: Manifest) -> bool:
        """A partial artifact, or a wrong one of an older release, can be read until a run replaces it."""
        return not (manifest.partial or is_outdated(self, manifest))

    def open(self, key: str) -> Path:
        """A local folder with the artifact's verified files."""
        manifest = self.required(key)
        folder = Path(self.files.full(manifest.folder)) if self.files.is_local else self._local_copy(manifest)
        if manifest.attempt not in self._verified:
            damaged = self._first_damaged(manifest, folder)
            if damaged and not self.files.is_local:
                # It may be this machine's copy alone that is damaged, which is no reason to discard anything.
                shutil.rmtree(folder, ignore_errors=True)
                damaged = self._first_damaged(manifest, self._local_copy(manifest))
            if damaged:
                raise self._damaged(manifest, damaged)
            self._verified.add(manifest.attempt)
        return folder

    def _first_damaged(self, manifest: Manifest, folder: Path) -> str | None:
        """The name of a file in the folder that is missing or not what the manifest says, if there is one."""
        for name, expected in manifest.digests.items():
            path = folder / name
            if not path.is_file():
                return name
            status = path.stat()
            was_checked = (status.st_size, status.st_mtime) == (manifest.sizes[name], manifest.modified)
            if was_checked:
                continue
            if file_digest(path) != expected:
                return name
            if self.repairs or not self.files.is_local:
                _mark_as_checked(path, manifest)
        return None

    def read(self, manifest: Manifest, name: str) -> bytes:
        """One verified file of an artifact, without fetching the others."""
        content = self.files.read(f"{manifest.folder}/{name}")
        if content is None or hashlib.sha256(content).hexdigest() != manifest.digests[name]:
            raise self._damaged(manifest, name)
        return content

    def _damaged(self, manifest: Manifest, name: str) -> DamagedArtifactError:
        if self.repairs:
            self.files.remove(manifest.folder)
        path = self.files.shown(f"{manifest.folder}/{name}")
        return DamagedArtifactError(f"{path} is damaged or missing; `idiomgrid run` makes it again")

    @contextmanager
    def create(self, key: str, recipe: dict[str, Any]) -> Iterator[Draft]:
        """Publishes the draft when the block ends without an error, unless another job finished the artifact first."""
        attempt = uuid.uuid4().hex[:12]
        stored, is_local = f"artifacts/{key}/{attempt}", self.files.is_local
        folder = Path(self.files.full(stored) if is_local else _cache_folder() / f"draft-{attempt}")
        with writing(folder):
            folder.mkdir(parents=True, exist_ok=True)
        publishing = False
        try:
            draft = Draft(folder)
            with writing(folder, only_full=True):
                yield draft
            paths = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*") if path.is_file()}
            manifest = Manifest(
                key=key,
                attempt=attempt,
                recipe=recipe,
                meta=draft.meta,
                partial=draft.partial,
                format=draft.format,
                # In the past, so that any later write differs even where times are coarse.
                modified=int(time.time()) - 10 if is_cache(key) else None,
                sizes={name: path.stat().st_size for name, path in paths.items()},
                digests={name: file_digest(path) for name, path in paths.items()},
            )
            for path in paths.values():
                # safetensors writes for the owner alone, and colleagues share a store.
                path.chmod(folder.stat().st_mode & 0o666)
                _mark_as_checked(path, manifest)
            publishing = True
            self._publish(manifest, draft)
        finally:
            if not (publishing and is_local):
                shutil.rmtree(folder, ignore_errors=True)

    def _publish(self, manifest: Manifest, draft: Draft) -> None:
        key = manifest.key
        if not self.files.is_local:
            copies = {
                name: path for (name, digest), path in draft.saved.items() if manifest.digests.get(name) == digest
            }
            self.files.upload(draft.folder, manifest.folder, copies)
        with self.files.lock(f"artifacts/{key}"):
            another_was_first, replaced = self.has(key), self.manifest(key)
            if not another_was_first:
                self.files.write(f"artifacts/{key}/manifest.json", manifest.model_dump_json().encode())
        unused = manifest if another_was_first else replaced
        if unused:
            self.files.remove(unused.folder)
        if not (self.files.is_local or another_was_first or manifest.partial):
            # This machine keeps what it has made. Another process may have been quick to download it.
            with suppress(OSError):
                draft.folder.rename(_cache_folder() / f"{key}-{manifest.attempt}")
        self.keep_cost(key)
        # Another job may still be writing there, and then removes it itself.
        with suppress(OSError):
            self.files.remove(progress_folder(key))

    def discard(self, key: str) -> None:
        """Deletes an artifact, if it is there."""
        self.files.remove(f"artifacts/{key}")

    def _local_copy(self, manifest: Manifest) -> Path:
        """One download for each machine, shared by its processes."""
        cache = _cache_folder()
        folder = cache / f"{manifest.key}-{manifest.attempt}"
        with FileLock(folder.with_suffix(".lock")):
            if not folder.exists():
                draft = Path(tempfile.mkdtemp(dir=cache))
                for name in manifest.sizes:
                    (draft / name).parent.mkdir(parents=True, exist_ok=True)
                if self.files.sizes(manifest.folder):
                    self.files.download(manifest.folder, draft)
                try:
                    draft.rename(folder)
                except OSError:  # Its maker has just put it there.
                    shutil.rmtree(draft)
        return folder


def _mark_as_checked(path: Path, manifest: Manifest) -> None:
    if manifest.modified:
        with suppress(OSError):  # It may be a colleague's file.
            os.utime(path, (time.time(), manifest.modified))


def _cache_folder() -> Path:
    from huggingface_hub import cached_assets_path

    return cached_assets_path("idiomgrid", "artifacts")


def is_cache(key: str) -> bool:
    """Whether an artifact holds tokens or features, which may be deleted and are then made again."""
    return key.startswith("encode-")
