"""Whole-or-nothing files in a folder or an S3 bucket."""

import errno
import hashlib
import os
import random
import re
import sys
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path, PurePosixPath

from filelock import FileLock
from pyarrow import fs
from tenacity import RetryCallState, retry, stop_after_delay, wait_random_exponential

from idiomgrid.errors import InputError
from idiomgrid.store.background import Repeated

# Each piece of a download is a request of its own, and pyarrow's are 1 MiB.
PIECE_BYTES = 64 * 2**20
_UPLOADERS = 8
RETRY_SECONDS = 300
RENEW_SECONDS = 30
LOCK_SECONDS = 120
"""A claim on a lock in a bucket that is not renewed for this long was left by a process that died."""
_withdrawn: deque[str] = deque(maxlen=100)
"""This process's last claims. A write that timed out may arrive late, and bring one back."""
_THROTTLED = re.compile(
    r"SLOW_DOWN|THROTTLING|SERVICE_UNAVAILABLE|INTERNAL_FAILURE|REQUEST_TIMEOUT|HTTP status (429|5)"
)
_DISCONNECTED = re.compile(r"NETWORK_CONNECTION|curlCode")
_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_READ_ONLY = (errno.EROFS, errno.EACCES, errno.EPERM)


def _may_pass(state: RetryCallState) -> bool:
    """Whether a method of Files failed for a reason that may pass, so that it is worth calling again."""
    error = state.outcome.exception() if state.outcome else None
    if not isinstance(error, OSError):
        return False
    files = state.args[0]
    return bool(_THROTTLED.search(str(error)) or (files.was_reached and _DISCONNECTED.search(str(error))))


def _announce(state: RetryCallState) -> None:
    left = max(RETRY_SECONDS - (state.seconds_since_start or 0), 0)
    message = f"{state.args[0].location} does not answer; trying for {left:.0f} more seconds"
    print(f"warning: {message}", file=sys.stderr, flush=True)


# The S3 client's own three tries end within seconds.
_retrying = retry(
    retry=_may_pass,
    wait=wait_random_exponential(multiplier=0.5, max=20),
    stop=stop_after_delay(RETRY_SECONDS),
    before_sleep=_announce,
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
    """The SHA-256 of a file's content."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class Files:
    """The files below a folder or an s3:// URI. Paths are relative to that root, with forward slashes."""

    def __init__(self, location: str) -> None:
        self.was_reached = False
        """Once it is set, a lost connection is tried again. Before that it more likely means a wrong endpoint."""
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
        """The path as pyarrow's file system takes it."""
        return str(PurePosixPath(self.root, path))

    def shown(self, path: str) -> str:
        """The path as users would write it."""
        return f"{self.location}/{path}"

    @_retrying
    def read(self, path: str) -> bytes | None:
        """A file's content, or None if there is no such file."""
        try:
            with self.filesystem.open_input_stream(self.full(path), compression=None) as stream:
                return stream.read()
        except FileNotFoundError:
            return None

    @_retrying
    def write(self, path: str, content: bytes) -> None:
        """Writes a file. Readers see the old content or the new, never a part."""
        self._write(path, content)

    def write_if_possible(self, path: str, content: bytes) -> None:
        """For news that the next write repeats, and that is worth neither a wait nor a failed step."""
        with suppress(OSError):
            self._write(path, content)

    def _write(self, path: str, content: bytes) -> None:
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
        """Writes a file unless another job has, and gives the content that stands."""
        with self.lock(str(PurePosixPath(path).parent)):
            standing = self.read(path)
            if not standing:
                self.write(path, content)
        return standing or content

    @contextmanager
    def renewing(self, path: str, content: Callable[[], bytes]) -> Iterator[None]:
        """Writes a file again and again until the block ends, so that others can tell that this process lives."""
        self.write(path, content())
        try:
            # A write that ended after the removal would bring the file back.
            with Repeated(lambda: self.write_if_possible(path, content()), RENEW_SECONDS, always_wait=True):
                yield
        finally:
            self.remove(path)

    @contextmanager
    def lock(self, folder: str) -> Iterator[None]:
        """Locks a folder for one job at a time. The lock is freed if that job dies."""
        with ExitStack() as stack:
            if self.is_local:
                with writing(self.shown(folder)):
                    stack.enter_context(FileLock(self.full(f"{folder}/.lock")))
            else:
                stack.enter_context(self._lock_in_bucket(f"{folder}/.lock"))
            yield

    @contextmanager
    def _lock_in_bucket(self, claims: str) -> Iterator[None]:
        """pyarrow has no conditional write. So each job writes a claim, and goes on if it then lists no other."""
        first_seen: dict[tuple[str, bytes | None], float] = {}  # A claim's content changes as long as its job lives.
        longest_pause = 0.25
        while True:
            own = f"{claims}/{uuid.uuid4().hex}"
            with ExitStack() as stack:
                stack.callback(_withdrawn.append, own)
                stack.enter_context(self.renewing(own, lambda: uuid.uuid4().bytes))
                others = {f"{claims}/{name}" for name in self.names(claims)} - {own}
                if not others:
                    yield
                    return
            for claim in others:
                since = first_seen.setdefault((claim, self.read(claim)), time.monotonic())
                if claim in _withdrawn or time.monotonic() - since > LOCK_SECONDS:
                    self.remove(claim)
            longest_pause = min(2 * longest_pause, 5)
            time.sleep(random.SystemRandom().uniform(0, longest_pause))

    @_retrying
    def names(self, folder: str) -> list[str]:
        """What lies directly in a folder, sorted."""
        entries = self.filesystem.get_file_info(fs.FileSelector(self.full(folder), allow_not_found=True))
        return sorted(entry.base_name for entry in entries if not entry.base_name.startswith("."))

    @_retrying
    def sizes(self, folder: str) -> dict[str, int]:
        """The size of each file below a folder."""
        base = self.full(folder)
        entries = self.filesystem.get_file_info(fs.FileSelector(base, recursive=True, allow_not_found=True))
        return {entry.path.removeprefix(f"{base}/"): entry.size for entry in entries if entry.is_file}

    @_retrying
    def remove(self, path: str) -> None:
        """Removes a file or a whole folder, if it is there."""
        full = self.full(path)
        with writing(self.shown(path)), suppress(FileNotFoundError):
            found = self.filesystem.get_file_info(full).type
            if found == fs.FileType.Directory:
                self.filesystem.delete_dir(full)
            elif found == fs.FileType.File:
                self.filesystem.delete_file(full)

    def upload(self, source: Path, folder: str, copies: Mapping[str, str] | None = None) -> None:
        """Sends a local folder to the bucket. `copies` says where it has some of these files already, by name."""

        def send(file: Path) -> None:
            name = file.relative_to(source).as_posix()
            self._upload(file, f"{folder}/{name}", (copies or {}).get(name))

        with ThreadPoolExecutor(_UPLOADERS) as threads:
            list(threads.map(send, filter(Path.is_file, source.rglob("*"))))

    @_retrying
    def _upload(self, source: Path, path: str, copy: str | None) -> None:
        if copy:
            # Another job may have removed it.
            with suppress(OSError):
                return self.filesystem.copy_file(self.full(copy), self.full(path))
        local = fs.LocalFileSystem()
        return fs.copy_files(str(source), self.full(path), local, self.filesystem, chunk_size=PIECE_BYTES)

    @_retrying
    def download(self, folder: str, target: Path) -> None:
        """Copies a folder of the bucket into a local one."""
        with writing(target):
            fs.copy_files(self.full(folder), str(target), self.filesystem, fs.LocalFileSystem(), chunk_size=PIECE_BYTES)
