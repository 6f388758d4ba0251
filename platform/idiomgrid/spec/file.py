"""A user's file as a setting of a method or a metric."""

import hashlib
from functools import cache, lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

from pydantic import BaseModel, PrivateAttr, ValidationInfo, model_validator

from idiomgrid.errors import InputError
from idiomgrid.spec.base import UNHASHED, Settings


class File(Settings):
    """Written as a path from the benchmark's folder. Its content is hashed, and travels to the workers.

    Read it with `read_text`, or pass it to `open`, `pandas.read_csv` or anything else that takes a path.
    """

    source: Annotated[str, UNHASHED]
    sha256: str
    _content: bytes | None = PrivateAttr(None)

    @model_validator(mode="wrap")
    @classmethod
    def _from_path(cls, value: Any, validate: Any, info: ValidationInfo) -> Any:
        if not isinstance(value, str | Path):
            return validate(value)
        context = info.context or {}
        folders = context.get("file_folders") or context.get("folders") or [Path.cwd()]
        places = [(folder / Path(value).expanduser()).resolve() for folder in folders]
        path = next(filter(Path.is_file, places), None)
        if path is None:
            raise ValueError(f"there is no file {places[0]}")
        content, sha256 = _read(path, path.stat().st_mtime_ns, path.stat().st_size)
        file = validate({"source": str(path), "sha256": sha256})
        file._content = content
        return file

    def read_bytes(self) -> bytes:
        """The file's content as it was when the benchmark was planned."""
        if self._content is not None:
            return self._content
        # Settings that were read back from a store hold only the digest.
        path = Path(self.source)
        if path.is_file():
            content = path.read_bytes()
            if hashlib.sha256(content).hexdigest() == self.sha256:
                return content
        raise InputError(f"{path} is missing, or has changed since this cell was run")

    def read_text(self, encoding: str = "utf-8-sig") -> str:
        """The file's text, without a byte order mark."""
        return self.read_bytes().decode(encoding)

    def __fspath__(self) -> str:
        copy = Path(_folder(self.sha256).name, Path(self.source).name)
        if not copy.exists():
            copy.write_bytes(self.read_bytes())
        return str(copy)


@lru_cache(maxsize=8)  # Every cell of a grid validates its own settings, and they share the bytes.
def _read(path: Path, modified: int, size: int) -> tuple[bytes, str]:
    content = path.read_bytes()
    return content, hashlib.sha256(content).hexdigest()


@cache
def _folder(sha256: str) -> TemporaryDirectory[str]:
    return TemporaryDirectory(prefix="idiomgrid-file-")


def dump_keeping_files(options: BaseModel) -> dict[str, Any]:
    """As `model_dump(mode="json")`, but a File stays one, so that its path is not hashed and its content travels."""

    def merged(value: Any, dumped: Any) -> Any:
        if isinstance(value, File):
            return value
        if isinstance(value, BaseModel | dict) and isinstance(dumped, dict):
            return {name: merged(dict(value).get(name), entry) for name, entry in dumped.items()}
        if isinstance(value, list | tuple) and isinstance(dumped, list):
            return list(map(merged, value, dumped))
        return dumped

    return merged(options, options.model_dump(mode="json"))
