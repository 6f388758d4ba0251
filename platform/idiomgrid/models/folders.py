"""A checkpoint's files on this machine."""

import json
from collections.abc import Mapping
from pathlib import Path

from huggingface_hub import try_to_load_from_cache

from idiomgrid.errors import InputError
from idiomgrid.spec.base import Checkpoint, digest
from idiomgrid.store.files import file_digest


def local_folder(checkpoint: Checkpoint) -> Path | None:
    """Where this machine has the checkpoint's configuration, if it has."""
    if checkpoint.is_local:
        return Path(checkpoint.id)
    config = try_to_load_from_cache(checkpoint.id, "config.json", revision=checkpoint.revision)
    return Path(config).parent if isinstance(config, str) else None


def model_files(folder: Path) -> dict[str, Path]:
    """Of subfolders, only a sentence encoder's modules count: others hold checkpoints and logs."""
    listed = folder / "modules.json"
    parts = {"", *(module["path"] for module in (json.loads(listed.read_bytes()) if listed.is_file() else ()))}
    files = (file for part in sorted(parts) for file in (folder / part).glob("[!.]*") if file.is_file())
    return {file.relative_to(folder).as_posix(): file for file in files}


def files_digest(files: Mapping[str, Path]) -> str:
    """A local checkpoint's revision."""
    return digest({name: file_digest(file) for name, file in files.items()})


def check_unchanged(checkpoint: Checkpoint) -> None:
    """An adapter on other weights than it was trained on gives wrong answers, and no error."""
    if not (checkpoint.is_local and checkpoint.revision):
        return
    if not (files := model_files(Path(checkpoint.id))):
        raise InputError(f"{checkpoint.id}: this cell's model is no longer there; put it back, or link to it")
    if files_digest(files) != checkpoint.revision:
        raise InputError(
            f"{checkpoint.id} has changed since this cell was made; put its old files back, or run the benchmark again"
        )
