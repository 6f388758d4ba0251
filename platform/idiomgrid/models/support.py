"""What a checkpoint can do, before anything runs. Torch is loaded only where its files leave that in doubt."""

import json

from idiomgrid.data.replies import REASONING_TAGS
from idiomgrid.errors import InputError
from idiomgrid.models.chat import TurnOpening, opening_of
from idiomgrid.models.folders import local_folder, read_config
from idiomgrid.spec.base import Checkpoint
from idiomgrid.spec.generative import Pictures, PromptLayout
from idiomgrid.spec.training import Lora

TARGET_OPTIONS = frozenset({"target_modules", "layers_to_transform", "target_parameters"})
"""With any of these of PEFT's options, the user chooses what LoRA reaches."""
_SWITCHES = ("use_dora", "use_rslora")


def is_encoder_decoder(checkpoint: Checkpoint) -> bool:
    config = read_config(checkpoint) or {}
    return any(part.get("is_encoder_decoder") for part in (config, config.get("text_config") or {}))


def check_backbone(checkpoint: Checkpoint) -> None:
    """Raises InputError for a model that cannot be a backbone."""
    config = read_config(checkpoint)
    if config is None or checkpoint.trust_remote_code:
        return
    classes = "".join(config.get("architectures") or ())
    describes_pictures = classes.endswith("ForConditionalGeneration") and "vision_config" in config
    if describes_pictures or classes.endswith(("ForCausalLM", "LMHeadModel", "T5ForConditionalGeneration")):
        return

    from transformers import AutoConfig

    from idiomgrid.models.backbones.families import family_of

    try:
        loaded = AutoConfig.from_pretrained(local_folder(checkpoint), trust_remote_code=False)
    except ValueError as error:
        raise InputError(f"{checkpoint.id}: {' '.join(str(error).split())}") from None
    loaded.name_or_path = checkpoint.id
    family_of(loaded)


def sees_pictures(checkpoint: Checkpoint) -> bool:
    """A model that is not on this machine is taken to."""
    config = read_config(checkpoint)
    return config is None or any("vis" in key and "config" in key for key in config) or "auto_map" in config


def opens_reasoning(checkpoint: Checkpoint) -> bool:
    """Whether its chat template opens a block of reasoning, even when told not to."""
    opening = _opening_with_reasoning(checkpoint)
    return bool(opening and opening.opens_reasoning)


def _opening_with_reasoning(checkpoint: Checkpoint) -> TurnOpening | None:
    """Rendering takes a second to import, so a template that knows of no reasoning is not rendered."""
    template = chat_template(checkpoint)
    return opening_of(template) if any(tag in template for tag in REASONING_TAGS) else None


def layout_of(checkpoint: Checkpoint, layout: PromptLayout, pictures: Pictures) -> PromptLayout:
    """The layout with what the model's own files tell."""
    model_type = (read_config(checkpoint) or {}).get("model_type", "")
    opening = _opening_with_reasoning(checkpoint) if layout.chat else None
    reasons = bool(opening and opening.opens_reasoning)
    was_wrong = (
        (opening and reasons and opening.closes_itself)  # The block of reasoning was closed twice.
        or (model_type.startswith("gemma4") and not layout.chat and chat_template(checkpoint))  # It got no BOS.
        or (model_type == "smolvlm" and not pictures.tiling)  # Its pictures were tiled nonetheless.
        or model_type == "llava_onevision"  # Each of several pictures was tiled as if it were alone.
    )
    return layout.model_copy(update={"reasoning": reasons or None, "correction": 1 if was_wrong else None})


def lora_reaches_experts(checkpoint: Checkpoint, lora: Lora) -> bool:
    """Experts get LoRA unless the user chooses its targets, or an option that PEFT has for linear layers only."""
    options = {name for name, value in (lora.model_extra or {}).items() if value}
    return has_experts(checkpoint) and not lora.dropout and options <= {"use_rslora"}


def has_experts(checkpoint: Checkpoint) -> bool:
    whole = read_config(checkpoint) or {}
    config = whole.get("text_config") or whole
    return any(name.endswith("_experts") and isinstance(count, int) and count > 1 for name, count in config.items())


def chat_template(checkpoint: Checkpoint) -> str:
    """The source of the template that transformers would use, as far as it is on this machine. Empty for none."""
    folder = local_folder(checkpoint)
    if folder is None:
        return ""
    if (folder / "chat_template.jinja").is_file():
        return (folder / "chat_template.jinja").read_text(encoding="utf-8")
    for name in ("chat_template.json", "tokenizer_config.json"):
        found = json.loads((folder / name).read_bytes()).get("chat_template") if (folder / name).is_file() else None
        if isinstance(found, list):
            found = next((one["template"] for one in found if one["name"] == "default"), None)
        if found:
            return str(found)
    return ""


def check_lora(lora: Lora) -> None:
    options = lora.model_extra or {}
    if not all(name in _SWITCHES and isinstance(on, bool) for name, on in options.items()):
        from idiomgrid.models.lora import peft_config

        peft_config(lora, target_modules=options.get("target_modules", ["any"]))
