"""What all settings share, and the part of them that decides a result."""

import hashlib
import json
import socket
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, field_validator, model_validator

from idiomgrid.errors import InputError
from idiomgrid.spec.folders import file_digests, model_files

UNHASHED = object()
"""Marks a field, as `Annotated[int, UNHASHED]`, that changes how or where work is done but not its result."""

Overrides = dict[str, Any]
"""Dotted setting names, such as `lora.rank`, to values."""


class Settings(BaseModel):
    """The base of all settings: typed fields that cannot be changed, and no unknown name. Subclass it for your own."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def resolved(self, *, ask_hub: bool) -> Self:
        """These settings with whatever only their pinned checkpoints' files can tell."""
        return self


class Checkpoint(Settings):
    """Pretrained weights: a hub id, or a local folder as an absolute path. A bare string is taken as the id.

    Inside a planned step, `revision` is the hub commit or the digest of the folder's files.
    """

    id: str = Field(min_length=1)
    revision: str | None = None
    trust_remote_code: bool = False
    base: "Checkpoint | None" = Field(default=None, exclude_if=lambda base: base is None)
    """For a PEFT adapter, the model that it was trained on. Default: the one that the adapter names."""

    @model_validator(mode="before")
    @classmethod
    def _from_id(cls, value: Any) -> Any:
        return {"id": value} if isinstance(value, str) else value

    @field_validator("id")
    @classmethod
    def _find_folder(cls, id: str, info: ValidationInfo) -> str:
        """A relative folder is looked for beside the benchmark file, then in the working directory."""
        for base in (info.context or {}).get("folders", ()):
            folder = base / Path(id).expanduser()
            if folder.is_dir():
                return str(folder.resolve())
        return id

    @property
    def is_local(self) -> bool:
        """Whether it is a folder on this machine, and no id on the Hub."""
        return Path(self.id).is_absolute()

    @property
    def itself(self) -> Self:
        """An adapter's own files, without its base."""
        return self.model_copy(update={"base": None})

    @property
    def root(self) -> "Checkpoint":
        """The whole model beneath any adapters."""
        return self.base.root if self.base else self

    @property
    def signature(self) -> str:
        """`id@revision`, for a metric's signature. A local folder is known by the digest of its files alone."""
        return "@".join(filter(None, recipe(self).values()))

    def folder_revision(self) -> str:
        """A digest of a local folder's files as they are now."""
        return digest(file_digests(model_files(Path(self.id))))

    @property
    def loading(self) -> dict[str, Any]:
        """Keywords for `from_pretrained(checkpoint.id, **checkpoint.loading)`.

        Every load passes here, so this is where a folder that differs from the pinned one is refused.
        """
        if self.base:
            raise InputError(f"{self.id} is an adapter, which only a generative model on transformers can be")
        if self.is_local and self.revision and self.folder_revision() != self.revision:
            raise InputError(
                f"{self.id} on {socket.gethostname()} is missing, or has changed since this cell was made. "
                "Every node needs the same files there; to use other weights, run the benchmark again"
            )
        return {"revision": None if self.is_local else self.revision, "trust_remote_code": self.trust_remote_code}


def checkpoints_in(value: Any) -> Iterator[Checkpoint]:
    if isinstance(value, Checkpoint):
        yield value
        yield from checkpoints_in(value.base)
    elif isinstance(value, BaseModel | Mapping):
        yield from checkpoints_in(list(dict(value).values()))
    elif isinstance(value, list | tuple):
        for entry in value:
            yield from checkpoints_in(entry)


def recipe(value: Any) -> Any:
    """Settings as JSON, less whatever cannot change a result.

    Fields that are None are left out, so a new optional setting does not outdate stored work.
    """
    if isinstance(value, Checkpoint):
        by_content = value.is_local and value.revision
        own = {"revision": value.revision} if by_content else {"id": value.id, "revision": value.revision}
        return own | ({"base": recipe(value.base)} if value.base else {})
    if isinstance(value, BaseModel):
        fields = {name: getattr(value, name) for name in type(value).model_fields} | (value.model_extra or {})
        unhashed = {name for name, field in type(value).model_fields.items() if UNHASHED in field.metadata}
        return {name: recipe(entry) for name, entry in fields.items() if name not in unhashed and entry is not None}
    if isinstance(value, Mapping):
        return {str(key): recipe(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [recipe(entry) for entry in value]
    return value


def digest(value: Any) -> str:
    """Returns a short hash that is the same on every machine. It takes settings, or anything that JSON can hold."""
    return hashlib.sha256(json.dumps(recipe(value), sort_keys=True).encode()).hexdigest()[:24]
