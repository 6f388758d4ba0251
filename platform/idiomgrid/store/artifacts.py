"""The store: each artifact is a folder of files that counts only once its manifest is written.

Every writer fills a folder of its own and then writes the manifest, which is one atomic operation. So a crash or a
second job on the same store never leaves a mixed or partial artifact.
"""

import json
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock
from pydantic import BaseModel, ValidationError

from idiomgrid.errors import InputError
from idiomgrid.store.files import Files, file_digest

FORMAT_VERSION = 1
DEFAULT_LOCATION = "idiomgrid-store"


class DamagedArtifactError(InputError):
    """An artifact is missing, or its files are not what was written. The next run makes it again."""


class Manifest(BaseModel):
    key: str
    attempt: str
    """Names the folder of files, and changes whenever the artifact is made again."""
    recipe: dict[str, Any]
    meta: dict[str, Any]
    partial: bool
    """Usable, but the next run tries to do better: some verdicts failed."""
    sizes: dict[str, int]
    digests: dict[str, str]

    @property
    def folder(self) -> str:
        return f"artifacts/{self.key}/{self.attempt}"


@dataclass
class Draft:
    """An artifact in the making."""

    folder: Path
    meta: dict[str, Any] = field(default_factory=dict)
    partial: bool = False


class Store:
    def __init__(self, location: str | Path = DEFAULT_LOCATION) -> None:
        self.files = Files(str(location))
        self._verified: set[str] = set()
        try:
            marker = self.files.read("store.json")
        except OSError as error:
            raise InputError(f"{location}: the store cannot be read: {error}") from None
        self.exists = marker is not None
        if marker is not None and json.loads(marker)["format"] > FORMAT_VERSION:
            raise InputError(f"{location}: this store was written by a newer idiomgrid; upgrade to open it")

    def __reduce__(self) -> tuple[type["Store"], tuple[str]]:
        return Store, (self.files.location,)

    def initialise(self) -> None:
        self.files.write("store.json", json.dumps({"format": FORMAT_VERSION}).encode())
        self.exists = True

    def manifest(self, key: str) -> Manifest | None:
        try:
            return Manifest.model_validate_json(self.files.read(f"artifacts/{key}/manifest.json") or b"")
        except ValidationError:
            return None

    def has(self, key: str) -> bool:
        """Whether the artifact is finished, with files of the right sizes. `open` checks their content."""
        manifest = self.manifest(key)
        if manifest is None or manifest.partial:
            return False
        return manifest.sizes.items() <= self.files.sizes(manifest.folder).items()

    def open(self, key: str) -> Path:
        """A local folder with the artifact's verified files. A damaged artifact is discarded."""
        manifest = self.manifest(key)
        if manifest is None:
            raise DamagedArtifactError(f"artifact {key} is missing from the store; `idiomgrid run` makes it again")
        folder = Path(self.files.full(manifest.folder)) if self.files.is_local else self._local_copy(manifest)
        if manifest.attempt not in self._verified:
            for name, expected in manifest.digests.items():
                if not (folder / name).is_file() or file_digest(folder / name) != expected:
                    shutil.rmtree(folder, ignore_errors=True)
                    self.files.remove(manifest.folder)
                    raise DamagedArtifactError(f"{name} of artifact {key} is damaged; `idiomgrid run` makes it again")
            self._verified.add(manifest.attempt)
        return folder

    @contextmanager
    def create(self, key: str, recipe: dict[str, Any]) -> Iterator[Draft]:
        """Publishes the draft when the block ends without an error, unless another job finished the artifact first."""
        attempt = uuid.uuid4().hex[:12]
        remote = f"artifacts/{key}/{attempt}"
        folder = Path(self.files.full(remote) if self.files.is_local else tempfile.mkdtemp(prefix="idiomgrid-"))
        folder.mkdir(parents=True, exist_ok=True)
        published = False
        try:
            draft = Draft(folder)
            yield draft
            paths = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*") if path.is_file()}
            manifest = Manifest(
                key=key,
                attempt=attempt,
                recipe=recipe,
                meta=draft.meta,
                partial=draft.partial,
                sizes={name: path.stat().st_size for name, path in paths.items()},
                digests={name: file_digest(path) for name, path in paths.items()},
            )
            if self.has(key):
                return
            if not self.files.is_local:
                self.files.upload(folder, remote)
            replaced = self.manifest(key)
            self.files.write(f"artifacts/{key}/manifest.json", manifest.model_dump_json().encode())
            published = True
            if replaced is not None:
                self.files.remove(replaced.folder)
        finally:
            if not (published and self.files.is_local):
                shutil.rmtree(folder, ignore_errors=True)

    def discard(self, key: str) -> None:
        self.files.remove(f"artifacts/{key}")

    def _local_copy(self, manifest: Manifest) -> Path:
        """One download for each machine, shared by its processes."""
        from huggingface_hub import cached_assets_path

        cache = cached_assets_path("idiomgrid", "artifacts")
        folder = cache / f"{manifest.key}-{manifest.attempt}"
        with FileLock(folder.with_suffix(".lock")):
            if not folder.exists():
                draft = Path(tempfile.mkdtemp(dir=cache))
                for name in manifest.sizes:
                    (draft / name).parent.mkdir(parents=True, exist_ok=True)
                if self.files.sizes(manifest.folder):
                    self.files.download(manifest.folder, draft)
                draft.rename(folder)
        return folder
