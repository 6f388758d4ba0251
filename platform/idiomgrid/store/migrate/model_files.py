"""What a model's own files say, where they are on this machine. Nothing is downloaded."""

import json
from contextlib import suppress
from functools import lru_cache
from pathlib import Path


@lru_cache
def chat_template(model: str, revision: str | None) -> str | None:
    """Empty if the model has none, and None if its files are not on this machine."""
    found = None
    for name in ("chat_template.jinja", "chat_template.json", "tokenizer_config.json"):
        with suppress(OSError, ValueError):
            text = _model_file(model, revision, name)
            found = found or (text if name.endswith("jinja") else str(json.loads(text).get("chat_template") or ""))
    return found


@lru_cache
def model_type(model: str, revision: str | None) -> str | None:
    """None if the model's files are not on this machine."""
    with suppress(OSError, ValueError):
        return json.loads(_model_file(model, revision, "config.json")).get("model_type")
    return None


def _model_file(model: str, revision: str | None, name: str) -> str:
    """Raises OSError if it is not on this machine."""
    from huggingface_hub import try_to_load_from_cache

    is_local = Path(model).is_absolute()
    file = str(Path(model, name)) if is_local else try_to_load_from_cache(model, name, revision=revision)
    if not isinstance(file, str):
        raise FileNotFoundError(name)
    return Path(file).read_text(encoding="utf-8")
