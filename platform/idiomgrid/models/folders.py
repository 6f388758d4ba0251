"""A checkpoint's small files on this machine. Importing this does not import torch."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

from idiomgrid.errors import InputError
from idiomgrid.spec.base import Checkpoint

_TEMPLATE_FILES = ("chat_template.jinja", "chat_template.json", "tokenizer_config.json")


def local_folder(checkpoint: Checkpoint) -> Path | None:
    """Where this machine has the checkpoint's configuration, if it has."""
    if checkpoint.is_local:
        return Path(checkpoint.id)
    try:
        config = try_to_load_from_cache(checkpoint.id, "config.json", revision=checkpoint.revision)
    except errors.HFValidationError:
        return None
    return Path(config).parent if isinstance(config, str) else None


def read_config(checkpoint: Checkpoint) -> dict[str, Any] | None:
    """None for a model that is not on this machine."""
    if (folder := local_folder(checkpoint)) is None:
        return None
    try:
        return json.loads((folder / "config.json").read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"{checkpoint.id}: its config.json cannot be read: {error}") from None


def fetch_description(checkpoint: Checkpoint) -> None:
    """Downloads a pinned checkpoint's configuration and chat template. The cache remembers the files it lacks."""
    for name in ("config.json", *_TEMPLATE_FILES) if checkpoint.revision and not checkpoint.is_local else ():
        with suppress(errors.EntryNotFoundError, errors.HfHubHTTPError, errors.HFValidationError):
            if try_to_load_from_cache(checkpoint.id, name, revision=checkpoint.revision) is None:
                hf_hub_download(checkpoint.id, name, revision=checkpoint.revision)


def template_text(checkpoint: Checkpoint) -> str:
    """The chat template's source, as far as it is on this machine."""
    folder = local_folder(checkpoint)
    files = [folder / name for name in _TEMPLATE_FILES if folder and (folder / name).is_file()]
    texts = ((file.suffix, file.read_text(encoding="utf-8")) for file in files)
    return "".join(text if kind == ".jinja" else str(json.loads(text).get("chat_template")) for kind, text in texts)
