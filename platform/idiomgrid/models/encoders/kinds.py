"""What kind of encoder a checkpoint is, read from its small files. Importing this does not import torch."""

import json
from pathlib import Path
from typing import Any, Literal

from idiomgrid.spec.base import Checkpoint

EncoderKind = Literal["clip", "open_clip", "head", "text"]
"""The first two read pictures and texts. `head` is a text encoder with a ranking or an entailment head."""

_TEXT_TYPES = ("bert", "roberta", "xlm-roberta", "mpnet", "electra", "deberta", "deberta-v2")


def encoder_kind(checkpoint: Checkpoint) -> EncoderKind | None:
    """None for a generative model, and where this machine lacks the configuration."""
    config = small_file(checkpoint, "config.json") or {}
    classes, model_type = "".join(config.get("architectures") or ()), config.get("model_type", "")
    if classes.endswith(("CLIPModel", "SiglipModel", "Siglip2Model")) or model_type in ("clip", "siglip", "siglip2"):
        return "clip"
    if small_file(checkpoint, "open_clip_config.json"):
        return "open_clip"
    if classes.endswith("ForSequenceClassification"):
        labels = [label.lower() for label in (config.get("id2label") or {}).values()]
        return "head" if len(labels) == 1 or "entailment" in labels else "text"
    encodes = classes.endswith(("ForMaskedLM", "EncoderModel")) or model_type in _TEXT_TYPES or "bert" in model_type
    return "text" if encodes and not config.get("is_decoder") else None


def own_pooling(checkpoint: Checkpoint, *, ask_hub: bool) -> str | None:
    """Such as `cls_token` or `mean_tokens + Dense`. None for the plain mean, and where the files name no pooling."""

    def read(name: str) -> Any:
        return small_file(checkpoint, name, ask_hub=ask_hub) or {}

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
    named = config.get("pooling_mode")
    if named:
        return [named] if isinstance(named, str) else named
    return [key.removeprefix("pooling_mode_") for key, on in config.items() if key.startswith("pooling_mode_") and on]


def small_file(checkpoint: Checkpoint, name: str, *, ask_hub: bool = False) -> Any:
    """Its JSON, or else its text. False if the checkpoint has no such file, and None if only the hub could tell."""
    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    found: Any = str(Path(checkpoint.id, name))
    try:
        if not checkpoint.is_local:
            # The cache also remembers that a file does not exist, so the hub is asked once.
            found = try_to_load_from_cache(checkpoint.id, name, revision=checkpoint.revision)
        if found is None and ask_hub and checkpoint.revision:
            found = hf_hub_download(checkpoint.id, name, revision=checkpoint.revision)
        text: Any = Path(found).read_text(encoding="utf-8") if isinstance(found, str) else found and False
        return json.loads(text) if text and name.endswith(".json") else text
    except (errors.EntryNotFoundError, FileNotFoundError, json.JSONDecodeError):
        return False
