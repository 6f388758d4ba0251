"""What a checkpoint can do, before anything runs. Torch is loaded only where its files leave that in doubt."""

from functools import cache

from idiomgrid.data.replies import REASONING_TAGS
from idiomgrid.errors import InputError
from idiomgrid.models.folders import local_folder, read_config, template_text
from idiomgrid.spec.base import Checkpoint
from idiomgrid.spec.generative import Pictures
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
    template = template_text(checkpoint)
    return any(tag in template for tag in REASONING_TAGS) and _opens_reasoning(checkpoint)


@cache
def _opens_reasoning(checkpoint: Checkpoint) -> bool:
    from idiomgrid.models.backbones import Prompter

    return Prompter(checkpoint, Pictures()).opens_reasoning


def check_lora(lora: Lora) -> None:
    options = lora.model_extra or {}
    if not all(name in _SWITCHES and isinstance(on, bool) for name, on in options.items()):
        from idiomgrid.models.lora import peft_config

        peft_config(lora, target_modules=options.get("target_modules", ["any"]))
