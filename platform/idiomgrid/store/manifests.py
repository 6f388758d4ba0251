"""What says that an artifact exists, and the part of a store that only reads."""

import sys
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from idiomgrid.errors import InputError
from idiomgrid.store.files import Files

Kind = Literal["data", "encode", "train", "predict", "judge", "score"]
"""The kinds of step. An artifact's key begins with that of its step."""

MANIFEST_FORMAT = 3
"""Raise this with a fix that `migrate` must tell older artifacts from."""


class DamagedArtifactError(InputError):
    """An artifact is missing, or its files are not what was written. The next run makes it again."""


class Manifest(BaseModel):
    """Describes an artifact: how it was made, and which files it has."""

    key: str
    attempt: str
    """Names the folder of files, and changes whenever the artifact is made again."""
    recipe: dict[str, Any]
    meta: dict[str, Any]
    partial: bool
    """Usable, but the next run tries to do better: some verdicts failed."""
    sizes: dict[str, int]
    digests: dict[str, str]
    format: int = 1
    """Tells `migrate` which artifacts are older than a fix."""
    modified: int | None = None
    """The time that a cache's files are given once checked. While they keep it, they are not hashed again."""

    @property
    def folder(self) -> str:
        return f"artifacts/{self.key}/{self.attempt}"

    @property
    def input_keys(self) -> list[str]:
        """The artifacts that this one was made from. Empty where the recipe has a digest of what was read instead."""
        inputs = self.recipe.get("inputs")
        return list(inputs.values()) if isinstance(inputs, dict) else []


class StoreReader:
    """A store's files and manifests. It goes round a damaged file, and warns of it."""

    def __init__(self, location: str) -> None:
        self.files = Files(location)
        self.damage: dict[str, str] = {}
        """A message for each damaged file that reading has gone round."""

    def warn_of_damage(self, path: str, consequence: str) -> None:
        """Tells the user that a file is damaged and what follows from that, once for each file."""
        if path not in self.damage:
            self.damage[path] = f"{self.files.shown(path)} is damaged. {consequence}"
            print(f"warning: {self.damage[path]}", file=sys.stderr, flush=True)

    def manifest(self, key: str) -> Manifest | None:
        """The artifact's manifest, or None if the store lacks it."""
        path = f"artifacts/{key}/manifest.json"
        content = self.files.read(path)
        try:
            return None if content is None else Manifest.model_validate_json(content)
        except ValidationError:
            self.warn_of_damage(path, "The artifact counts as missing; `idiomgrid run` makes it again")
            return None

    def required(self, key: str) -> Manifest:
        """The manifest of an artifact that must be there."""
        manifest = self.manifest(key)
        if manifest is None:
            raise DamagedArtifactError(f"artifact {key} is missing from the store; `idiomgrid run` makes it again")
        return manifest
