"""The files of a local model folder, whose digest is its revision."""

import hashlib
import json
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

_LEAST_BYTES_TO_REMEMBER = 2**20
_DIGEST_LENGTH = 64


def model_files(folder: Path) -> dict[str, Path]:
    """Of subfolders, only a sentence encoder's modules count: others hold checkpoints and logs."""
    listed = folder / "modules.json"
    parts = {"", *(module["path"] for module in (json.loads(listed.read_bytes()) if listed.is_file() else ()))}
    files = (file for part in sorted(parts) for file in (folder / part).glob("[!.]*") if file.is_file())
    return {file.relative_to(folder).as_posix(): file for file in files}


def file_digests(files: Mapping[str, Path]) -> dict[str, str]:
    """Each file's SHA-256, by its name. A checkpoint's shards are read side by side."""
    with ThreadPoolExecutor() as threads:
        return dict(zip(files, threads.map(_remembered_digest, files.values()), strict=True))


def _remembered_digest(file: Path) -> str:
    """Weights take gigabytes, so a machine reads them again only after the file has changed."""
    status = file.stat()
    if status.st_size < _LEAST_BYTES_TO_REMEMBER:
        return _digest(file)
    # Unlike the time of modification, that of the last change cannot be set back, as `cp -p` and `rsync` would.
    state = (str(file.resolve()), status.st_ino, status.st_size, status.st_ctime_ns)
    note = user_cache_path("idiomgrid") / "digests" / hashlib.sha256(repr(state).encode()).hexdigest()
    with suppress(OSError):
        remembered = note.read_text(encoding="ascii")
        # Another process may be writing it at this moment.
        if len(remembered) == _DIGEST_LENGTH:
            return remembered
    digest = _digest(file)
    with suppress(OSError):  # A home folder that cannot be written costs only time.
        note.parent.mkdir(parents=True, exist_ok=True)
        note.write_text(digest, encoding="ascii")
    return digest


def _digest(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
