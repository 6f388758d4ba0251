"""What a checkpoint can do, before anything runs. Importing this does not import torch."""

from importlib.util import find_spec
from pathlib import Path

from idiomgrid.data.replies import REASONING_TAGS
from idiomgrid.errors import InputError
from idiomgrid.models.chat import TurnOpening, opening_of
from idiomgrid.models.folders import local_folder, read_config, template_text
from idiomgrid.models.hf.inspection import inspected
from idiomgrid.spec.base import Checkpoint
from idiomgrid.spec.generative import Architecture, Pictures, PromptLayout
from idiomgrid.spec.training import Lora
from idiomgrid.store import migrate

TARGET_OPTIONS = frozenset({"target_modules", "layers_to_transform", "target_parameters"})
"""With any of these of PEFT's options, the user chooses what LoRA reaches."""
MAMBA_TYPES = ("falcon_h1", "falcon_mamba", "mamba", "mamba2", "nemotron_h")
"""The models in which PEFT refuses LoRA on the layers whose weights Mamba's kernels read without calling them."""
_SWITCHES = ("use_dora", "use_rslora")


def is_encoder_decoder(checkpoint: Checkpoint) -> bool:
    config = read_config(checkpoint) or {}
    return any(part.get("is_encoder_decoder") for part in (config, config.get("text_config") or {}))


def check_backbone(checkpoint: Checkpoint) -> None:
    """Raises InputError for a model that cannot be a backbone."""
    config, folder = read_config(checkpoint), local_folder(checkpoint)
    if config is None or folder is None or checkpoint.trust_remote_code:
        return
    classes = "".join(config.get("architectures") or ())
    describes_pictures = classes.endswith("ForConditionalGeneration") and "vision_config" in config
    writes = describes_pictures or classes.endswith(("ForCausalLM", "LMHeadModel", "T5ForConditionalGeneration"))
    if writes and _is_in_transformers(config.get("model_type", "")):
        return
    try:
        inspected("is_backbone", folder)
    except InputError as error:
        raise InputError(str(error).replace(str(folder), checkpoint.root.id)) from None


def _is_in_transformers(model_type: str) -> bool:
    """True for most of the types that it knows, by the folders of its source."""
    package = find_spec("transformers")
    assert package and package.origin
    names = {model_type.replace("-", "_"), model_type.removesuffix("_text")} - {""}
    return any((Path(package.origin).with_name("models") / name).is_dir() for name in names)


def sees_pictures(checkpoint: Checkpoint) -> bool:
    """A model that is not on this machine is taken to."""
    config = read_config(checkpoint)
    return config is None or any("vis" in key and "config" in key for key in config) or "auto_map" in config


def _opening_with_reasoning(checkpoint: Checkpoint) -> TurnOpening | None:
    """Rendering takes a second to import, so a template that knows of no reasoning is not rendered."""
    template = template_text(checkpoint)
    return opening_of(template) if any(tag in template for tag in REASONING_TAGS) else None


def layout_of(
    checkpoint: Checkpoint, layout: PromptLayout, pictures: Pictures, *, several_pictures: bool = False
) -> PromptLayout:
    """The layout with what the model's own files tell. `several_pictures`: some item has more than one."""
    model_type = (read_config(checkpoint) or {}).get("model_type", "")
    opening = _opening_with_reasoning(checkpoint) if layout.chat else None
    reasons = bool(opening and opening.opens_reasoning)
    was_wrong = migrate.was_fed_wrongly(
        model_type,
        ignores_template=not layout.chat and bool(template_text(checkpoint)),
        closes_reasoning=bool(opening and reasons and opening.closes_itself),
        tiling=pictures.tiling,
        several_pictures=several_pictures,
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


def trained_parts(architecture: Architecture, checkpoint: Checkpoint) -> str:
    """What a cell with this architecture trains, in words."""
    parts = []
    if architecture.lora:
        parts.append(f"LoRA of rank {architecture.lora.rank} on {_lora_targets(architecture, checkpoint)}")
    if architecture.signal_encoders:
        parts.append("soft tokens")
    if architecture.method_source:
        parts.append(f"whatever {architecture.variant} adds")
    return "; ".join(parts)


def _lora_targets(architecture: Architecture, checkpoint: Checkpoint) -> str:
    assert architecture.lora
    chosen = {name: value for name, value in (architecture.lora.model_extra or {}).items() if name in TARGET_OPTIONS}
    if chosen:
        return ", ".join(f"{name} {value}" for name, value in chosen.items())
    targets = "the language model's linear layers"
    if (read_config(checkpoint) or {}).get("model_type") in MAMBA_TYPES:
        targets += " (but not Mamba's out_proj)"
    if has_experts(checkpoint):
        targets += " and its experts" if architecture.lora_on_experts else ", but not on its experts"
    return targets


def check_lora(lora: Lora) -> None:
    options = lora.model_extra or {}
    if not all(name in _SWITCHES and isinstance(on, bool) for name, on in options.items()):
        from idiomgrid.models.hf.lora import peft_config

        peft_config(lora, target_modules=options.get("target_modules", ["any"]))
