"""The files of a local model folder, whose digest is its revision."""

import hashlib
import json
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path


def model_files(folder: Path) -> dict[str, Path]:
    """Of subfolders, only a sentence encoder's modules count: others hold checkpoints and logs."""
    listed = folder / "modules.json"
    parts = {"", *(module["path"] for module in (json.loads(listed.read_bytes()) if listed.is_file() else ()))}
    files = (file for part in sorted(parts) for file in (folder / part).glob("[!.]*") if file.is_file())
    return {file.relative_to(folder).as_posix(): file for file in files}


def file_digests(files: Mapping[str, Path]) -> dict[str, str]:
    return {name: _digest(file, file.stat().st_size, file.stat().st_ctime_ns) for name, file in files.items()}


@lru_cache(maxsize=1024)
def _digest(file: Path, size: int, changed: int) -> str:
    """Weights take gigabytes, so a process reads them again only after the file has changed."""
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
