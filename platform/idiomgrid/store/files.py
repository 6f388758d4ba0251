"""Whole-or-nothing files in a folder or an S3 bucket."""

import errno
import hashlib
import os
import random
import re
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath

from filelock import FileLock
from pyarrow import fs
from tenacity import retry, retry_if_exception, stop_after_delay, wait_random_exponential

from idiomgrid.errors import InputError

# Each piece of a download is a request of its own, and pyarrow's are 1 MiB.
PIECE_BYTES = 64 * 2**20
LOCK_SECONDS = 120
"""A claim on a lock in a bucket that stands for longer was left by a process that died."""
_THROTTLED = re.compile(
    r"SLOW_DOWN|THROTTLING|SERVICE_UNAVAILABLE|INTERNAL_FAILURE|REQUEST_TIMEOUT|HTTP status (429|5)"
)
_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_READ_ONLY = (errno.EROFS, errno.EACCES, errno.EPERM)

# The S3 client's own three tries end within seconds. More of them would also delay the news of a wrong endpoint.
_outlasting_throttling = retry(
    retry=retry_if_exception(lambda error: isinstance(error, OSError) and bool(_THROTTLED.search(str(error)))),
    wait=wait_random_exponential(multiplier=0.5, max=20),
    stop=stop_after_delay(300),
    reraise=True,
)


class UnwritableError(InputError, OSError):
    """The disk is full, or the store is read-only."""


@contextmanager
def writing(path: Path | str, *, only_full: bool = False) -> Iterator[None]:
    """Turns a full disk or a read-only store into advice. It reads the message, as safetensors gives no errno."""
    try:
        yield
    except UnwritableError:
        raise
    except Exception as error:
        for number in _FULL if only_full else _FULL + _READ_ONLY:
            if getattr(error, "errno", None) == number or os.strerror(number) in str(error):
                advice = (
                    "Free some space (the store's artifacts/encode-* may be deleted), and the same command continues"
                    if number in _FULL
                    else "Make the store writable, or give --out a copy of it"
                )
                raise UnwritableError(f"{path} cannot be written: {os.strerror(number)}. {advice}") from None
        raise


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class Files:
    """Paths are relative to the root, with forward slashes."""

    def __init__(self, location: str) -> None:
        self.is_local = "://" not in location
        self.location = str(Path(location).expanduser().resolve()) if self.is_local else location.rstrip("/")
        if self.is_local:
            self.filesystem, self.root = fs.LocalFileSystem(), self.location
        elif re.match(r"s3://[^/]*[:@]|s3://.*\?", location):
            raise InputError(
                "an s3:// URI holds no keys or options. Set AWS_ACCESS_KEY_ID and the other AWS_* variables"
            )
        elif location.startswith("s3://"):
            # Not from_uri, which asks Amazon for the bucket's region even when the endpoint is elsewhere.
            # A delayed open writes a small file in one request, not three.
            endpoint = os.environ.get("AWS_ENDPOINT_URL")
            self.filesystem = fs.S3FileSystem(endpoint_override=endpoint, allow_delayed_open=True)
            self.root = self.location.removeprefix("s3://")
        else:
            raise InputError(f"{location}: a store is a folder or an s3:// URI")

    def __reduce__(self) -> tuple[type["Files"], tuple[str]]:
        # Each process finds its own credentials; none travel with a task.
        return Files, (self.location,)

    def full(self, path: str) -> str:
        return str(PurePosixPath(self.root, path))

    def shown(self, path: str) -> str:
        """As users would write it."""
        return f"{self.location}/{path}"

    @_outlasting_throttling
    def read(self, path: str) -> bytes | None:
        try:
            with self.filesystem.open_input_stream(self.full(path), compression=None) as stream:
                return stream.read()
        except FileNotFoundError:
            return None

    @_outlasting_throttling
    def write(self, path: str, content: bytes) -> None:
        """Readers see the old content or the new, never a part."""
        if not self.is_local:
            with self.filesystem.open_output_stream(self.full(path), compression=None) as stream:
                stream.write(content)
            return
        target = Path(self.full(path))
        draft = target.with_name(f".{uuid.uuid4().hex}")
        try:
            with writing(target):
                target.parent.mkdir(parents=True, exist_ok=True)
                draft.write_bytes(content)
                draft.replace(target)
        finally:
            with suppress(OSError):
                draft.unlink()

    def write_once(self, path: str, content: bytes) -> bytes:
        """Gives the content that stands, which is another job's if that came first."""
        with self.lock(str(PurePosixPath(path).parent)):
            if not (standing := self.read(path)):
                self.write(path, content)
        return standing or content

    @contextmanager
    def lock(self, folder: str) -> Iterator[None]:
        """For a few requests that no other job may come between.

        pyarrow has no conditional write. So in a bucket each job writes a claim, and goes on if it then lists no other.
        """
        if self.is_local:
            with writing(self.shown(folder)), FileLock(self.full(f"{folder}/.lock")):
                yield
            return
        claims, first_seen = f"{folder}/.lock", dict[str, float]()
        while True:
            self.write(f"{claims}/{(own := uuid.uuid4().hex)}", b"")
            try:
                if not (others := set(self.names(claims)) - {own}):
                    yield
                    return
            finally:
                self.remove(f"{claims}/{own}")
            for name in others:
                if time.monotonic() - first_seen.setdefault(name, time.monotonic()) > LOCK_SECONDS:
                    self.remove(f"{claims}/{name}")
            time.sleep(random.SystemRandom().uniform(0, 0.5))

    @_outlasting_throttling
    def names(self, folder: str) -> list[str]:
        """What lies directly in a folder, sorted."""
        entries = self.filesystem.get_file_info(fs.FileSelector(self.full(folder), allow_not_found=True))
        return sorted(entry.base_name for entry in entries if not entry.base_name.startswith("."))

    @_outlasting_throttling
    def sizes(self, folder: str) -> dict[str, int]:
        """The size of each file below a folder."""
        base = self.full(folder)
        entries = self.filesystem.get_file_info(fs.FileSelector(base, recursive=True, allow_not_found=True))
        return {entry.path.removeprefix(f"{base}/"): entry.size for entry in entries if entry.is_file}

    @_outlasting_throttling
    def remove(self, path: str) -> None:
        """Removes a file or a whole folder, if it is there."""
        full = self.full(path)
        with writing(self.shown(path)), suppress(FileNotFoundError):
            found = self.filesystem.get_file_info(full).type
            if found == fs.FileType.Directory:
                self.filesystem.delete_dir(full)
            elif found == fs.FileType.File:
                self.filesystem.delete_file(full)

    @_outlasting_throttling
    def upload(self, source: Path, folder: str) -> None:
        fs.copy_files(str(source), self.full(folder), fs.LocalFileSystem(), self.filesystem, chunk_size=PIECE_BYTES)

    @_outlasting_throttling
    def download(self, folder: str, target: Path) -> None:
        with writing(target):
            fs.copy_files(self.full(folder), str(target), self.filesystem, fs.LocalFileSystem(), chunk_size=PIECE_BYTES)
