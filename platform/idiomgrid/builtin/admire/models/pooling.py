"""How a sentence encoder pools, read from its small files. Importing this does not import torch."""

import json
from functools import cache
from pathlib import Path
from typing import Any

from idiomgrid.spec.base import Checkpoint


@cache
def own_pooling(checkpoint: Checkpoint, *, ask_hub: bool) -> str | None:
    """Such as `cls_token` or `mean_tokens + Dense`. None for the plain mean, and where the files name no pooling."""

    def read(name: str) -> Any:
        file = _find(checkpoint, name, ask_hub=ask_hub)
        return json.loads(file.read_bytes()) if file else {}

    steps = []
    for module in read("modules.json"):
        kind = module["type"].rpartition(".")[2]
        if kind == "Pooling":
            steps += _modes(read(f"{module['path']}/config.json"))
        elif kind not in ("Transformer", "Normalize"):
            steps.append(kind)
    if steps and read("config_sentence_transformers.json").get("default_prompt_name"):
        steps.append("prompt")
    return None if steps in ([], ["mean"], ["mean_tokens"]) else " + ".join(steps)


def _modes(config: dict[str, Any]) -> list[str]:
    """sentence-transformers once wrote a flag for each mode, and now writes their names."""
    if named := config.get("pooling_mode"):
        return [named] if isinstance(named, str) else named
    return [key.removeprefix("pooling_mode_") for key, on in config.items() if key.startswith("pooling_mode_") and on]


def _find(checkpoint: Checkpoint, name: str, *, ask_hub: bool) -> Path | None:
    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    if checkpoint.is_local:
        return file if (file := Path(checkpoint.id, name)).is_file() else None
    # The cache also remembers that a file does not exist, so the hub is asked once.
    found = try_to_load_from_cache(checkpoint.id, name, revision=checkpoint.revision)
    if found is None and ask_hub and checkpoint.revision:
        try:
            found = hf_hub_download(checkpoint.id, name, revision=checkpoint.revision)
        except errors.EntryNotFoundError:
            return None
    return Path(found) if isinstance(found, str) else None
