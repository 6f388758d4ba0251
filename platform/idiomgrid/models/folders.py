"""A checkpoint's small files on this machine. Importing this does not import torch."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

from idiomgrid.errors import InputError
from idiomgrid.spec.base import Checkpoint

ADAPTER_CONFIG, EXPORT_SETTINGS = "adapter_config.json", "idiomgrid.json"
_TEMPLATE_FILES = ("chat_template.jinja", "chat_template.json", "tokenizer_config.json")
PROCESSOR_FILES = ("processor_config.json", "preprocessor_config.json")
_DESCRIPTION = ("config.json", ADAPTER_CONFIG, EXPORT_SETTINGS, "tokenizer.json", *_TEMPLATE_FILES, *PROCESSOR_FILES)


def own_file(checkpoint: Checkpoint, name: str) -> Path | None:
    """Where this machine has that file of the checkpoint itself, and not of its base."""
    if checkpoint.is_local:
        file = Path(checkpoint.id, name)
        return file if file.is_file() else None
    try:
        cached = try_to_load_from_cache(checkpoint.id, name, revision=checkpoint.revision)
    except errors.HFValidationError:
        return None
    return Path(cached) if isinstance(cached, str) else None


def own_json(checkpoint: Checkpoint, name: str) -> Any:
    """None where `own_file` is."""
    file = own_file(checkpoint, name)
    try:
        return json.loads(file.read_bytes()) if file else None
    except (OSError, ValueError) as error:
        raise InputError(f"{checkpoint.id}: its {name} cannot be read: {error}") from None


def local_folder(checkpoint: Checkpoint) -> Path | None:
    """Where this machine has the model's configuration, if it has. An adapter's is that of its base."""
    config = own_file(checkpoint.root, "config.json")
    return config.parent if config else None


def read_config(checkpoint: Checkpoint) -> dict[str, Any] | None:
    """None for a model that is not on this machine."""
    return own_json(checkpoint.root, "config.json")


def fetch_description(checkpoint: Checkpoint) -> None:
    """Downloads a pinned checkpoint's configuration and tokenizer. The cache remembers the files it lacks."""
    for name in _DESCRIPTION if checkpoint.revision and not checkpoint.is_local else ():
        with suppress(errors.EntryNotFoundError, errors.HfHubHTTPError, errors.HFValidationError):
            if try_to_load_from_cache(checkpoint.id, name, revision=checkpoint.revision) is None:
                hf_hub_download(checkpoint.id, name, revision=checkpoint.revision)


def tokenizer_source(checkpoint: Checkpoint) -> Checkpoint:
    """An adapter that was saved with a tokenizer has learnt with that one, and perhaps with another chat template."""
    if checkpoint.base is None:
        return checkpoint
    # A vision model needs the whole processor.
    has_processor = any(own_file(checkpoint.root, name) for name in PROCESSOR_FILES)
    needed = PROCESSOR_FILES if has_processor else ("tokenizer_config.json",)
    return (
        checkpoint.itself if any(own_file(checkpoint, name) for name in needed) else tokenizer_source(checkpoint.base)
    )


def template_text(checkpoint: Checkpoint) -> str:
    """The source of the chat template that transformers would use, as far as it is on this machine. Empty for none."""
    source = tokenizer_source(checkpoint)
    jinja = own_file(source, _TEMPLATE_FILES[0])
    if jinja:
        return jinja.read_text(encoding="utf-8")
    for name in _TEMPLATE_FILES[1:]:
        found = (own_json(source, name) or {}).get("chat_template")
        if isinstance(found, list):
            found = next((one["template"] for one in found if one["name"] == "default"), None)
        if found:
            return str(found)
    return ""
