"""Data in an S3 bucket or on the Hub, read through a copy on this machine."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from filelock import FileLock
from pyarrow import fs

from idiomgrid.data import hub
from idiomgrid.data.pictures import SUFFIXES
from idiomgrid.data.sheets import read_sheets
from idiomgrid.data.text import clean
from idiomgrid.errors import InputError
from idiomgrid.spec.base import digest
from idiomgrid.spec.data import Data
from idiomgrid.store.files import Files


@dataclass(frozen=True)
class LocalCopy:
    path: Path
    prefixes: tuple[str, str] | None = None
    """How the copies' paths begin, and how the addresses that they stand for do. None for a file of the user's."""

    def with_addresses(self, messages: Sequence[str]) -> list[str]:
        """The messages, with the paths of copies turned back into addresses."""
        return [message.replace(*self.prefixes) if self.prefixes else message for message in messages]


@contextmanager
def local_copy(location: Path | str, settings: Data, *, download: bool = True) -> Iterator[LocalCopy]:
    """A path as it is, or the copy of what an address names: a folder, or a table with the pictures that it names.

    Mistakes that are found in the block name the remote files, not their copies. Without `download`, the Hub is not
    asked.
    """
    if isinstance(location, Path):
        copy = LocalCopy(location)
    elif hub.is_on_hub(location):
        folder, path = hub.fetch(location, settings, download=download)
        copy = LocalCopy(path, (str(folder), hub.name_of(location)))
    else:
        copy = _copy_of_bucket(location)
    try:
        yield copy
    except InputError as error:
        if not copy.prefixes:
            raise
        raise type(error)(*copy.with_addresses(error.problems)) from None


def _copy_of_bucket(location: str) -> LocalCopy:
    root, key = _root(location), location.removeprefix("s3://").strip("/")
    if not location.startswith("s3://") or not key or ".." in key.split("/"):
        raise InputError(f"{location}: data is a file, a folder, hf://datasets/ORG/NAME or s3://BUCKET/PATH")
    try:
        with FileLock(root.with_suffix(".lock")):
            _mirror(Files(f"s3://{key.partition('/')[0]}"), key, root)
    except FileNotFoundError:
        raise InputError(f"{location}: no such file or folder") from None
    except OSError as error:
        raise InputError(f"{location}: cannot be read: {error}") from None
    return LocalCopy(root / key, (f"{root}{os.sep}", "s3://"))


def _root(location: str) -> Path:
    """The copy lies under its whole key, since readers take languages and splits from the names of folders."""
    from huggingface_hub import cached_assets_path

    return cached_assets_path("idiomgrid", "data").resolve() / digest([os.environ.get("AWS_ENDPOINT_URL"), location])


def _mirror(bucket: Files, key: str, root: Path) -> None:
    found = bucket.filesystem.get_file_info(key)
    if found.type == fs.FileType.NotFound:
        raise FileNotFoundError(key)
    if found.is_file:
        _fetch(bucket, found, root)
        names = _picture_names(root / key)
        beside = _below(bucket, str(PurePosixPath(key).parent)) if names else []
        wanted = [entry for entry in beside if clean(entry.base_name).casefold() in names]
    else:
        wanted = _below(bucket, key)
        (root / key).mkdir(parents=True, exist_ok=True)
    kept = {root / entry.path for entry in [found, *wanted]}
    for path in list(root.rglob("*")):
        if path.is_file() and path not in kept:
            path.unlink()
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(lambda entry: _fetch(bucket, entry, root), wanted))


def _below(bucket: Files, folder: str) -> list[fs.FileInfo]:
    """Less the files of any store that lies there, and any key that would lead out of the copy."""
    entries = bucket.filesystem.get_file_info(fs.FileSelector(folder, recursive=True))
    stores = [entry.path.removesuffix("store.json") for entry in entries if entry.base_name == "store.json"]
    outputs = tuple(f"{store}artifacts/" if store == f"{folder}/" else store for store in stores)
    return [
        entry
        for entry in entries
        if entry.is_file and ".." not in entry.path.split("/") and not entry.path.startswith(outputs)
    ]


def _picture_names(table: Path) -> set[str]:
    names = set()
    # The task's reader says what is wrong with a table.
    with suppress(InputError):
        for sheet in read_sheets(table):
            with suppress(InputError):
                for _, cells in sheet.lines():
                    pictures = (cell for cell in cells if cell.strip().lower().endswith(SUFFIXES))
                    names |= {clean(cell).casefold().replace("\\", "/").rpartition("/")[2] for cell in pictures}
    return names


def _fetch(bucket: Files, entry: fs.FileInfo, root: Path) -> None:
    """A picture is kept while its size and time are the same. Tables are small, and are always fetched."""
    target = root / entry.path
    if target.suffix.lower() in SUFFIXES and target.is_file():
        had = target.stat()
        if (had.st_size, had.st_mtime_ns) == (entry.size, entry.mtime_ns):
            return
    content = bucket.read(entry.path.partition("/")[2])
    if content is None:
        raise FileNotFoundError(entry.path)
    Files(str(root)).write(entry.path, content)
    os.utime(target, ns=(entry.mtime_ns, entry.mtime_ns))
