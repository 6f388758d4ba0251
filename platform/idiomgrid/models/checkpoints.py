"""What a model's `id` names: a whole model, an adapter on another, or something that cannot run.

Importing this does not import torch.
"""

from importlib.util import find_spec
from pathlib import Path

from huggingface_hub.errors import HFValidationError
from huggingface_hub.utils import validate_repo_id

from idiomgrid.errors import InputError
from idiomgrid.models.folders import ADAPTER_CONFIG, EXPORT_SETTINGS, own_file, own_json, read_config, tokenizer_source
from idiomgrid.spec.base import Checkpoint
from idiomgrid.spec.generative import Architecture

GGUF_ADVICE = "serve it with llama.cpp or Ollama and give its `base_url`, or name the model that it was made from"
_WEIGHTS = ("model*.safetensors", "pytorch_model*.bin")
_VOCABULARIES = ("tokenizer.json", "*.model", "*.model.v*", "*vocab*", "*.tiktoken", "tekken.json", "*.spm")
_PACKAGES_BY_QUANTIZATION = {
    "aqlm": ("aqlm",),
    "awq": ("gptqmodel",),
    "bitsandbytes": ("bitsandbytes",),
    "compressed-tensors": ("compressed_tensors",),
    "gptq": ("optimum", "gptqmodel"),
    "hqq": ("hqq",),
    "quanto": ("optimum",),
    "torchao": ("torchao",),
}


def name_problem(checkpoint: Checkpoint) -> str | None:
    """Why the id can name neither a model's folder nor a model on the hub."""
    if checkpoint.id.lower().endswith(".gguf"):
        return f"{checkpoint.id} is a GGUF file, which cannot be run here; {GGUF_ADVICE}"
    if Path(checkpoint.id).is_file():
        return f"{checkpoint.id} is a file; name the folder that holds the model"
    if checkpoint.is_local:
        return None
    try:
        validate_repo_id(checkpoint.id)
    except HFValidationError:
        return f"{checkpoint.id}: no such model folder, beside the benchmark or in the working directory"
    return None


def exported_architecture(checkpoint: Checkpoint) -> Architecture | None:
    """That of a cell which `idiomgrid export` has written into the checkpoint."""
    settings = own_json(checkpoint, EXPORT_SETTINGS)
    return Architecture.model_validate(settings["architecture"]) if settings else None


def named_base(checkpoint: Checkpoint) -> Checkpoint | None:
    """The model that an adapter or an export says it was trained on. None for any other checkpoint."""
    exported = exported_architecture(checkpoint)
    if exported:
        return exported.backbone
    adapter = own_json(checkpoint, ADAPTER_CONFIG)
    if adapter is None:
        return None
    name = adapter.get("base_model_name_or_path")
    if not name:
        raise InputError(f"{checkpoint.id} is an adapter that does not name its base model; give it as `base:`")
    # PEFT writes a folder's path as it was typed, from wherever the training ran.
    folders = [*Path(checkpoint.id).parents[:2], Path.cwd()] if checkpoint.is_local else []
    return Checkpoint.model_validate({"id": name, "revision": adapter.get("revision")}, context={"folders": folders})


def check_files(checkpoint: Checkpoint) -> None:
    """Raises InputError for a pinned model whose files cannot work, or would give wrong results without a word."""
    if checkpoint.base:
        _check_adapter(checkpoint)
        check_files(checkpoint.base)
        return
    folder = Path(checkpoint.id)
    if not (checkpoint.is_local and any(folder.glob("*"))) or own_file(checkpoint, "open_clip_config.json"):
        return
    if not own_file(checkpoint, "config.json"):
        is_gguf = any(folder.glob("*.gguf"))
        cause = f"holds a GGUF file, which cannot be run here; {GGUF_ADVICE}" if is_gguf else "has no config.json"
        raise InputError(f"{checkpoint.id} {cause}")


def check_tokenizer(checkpoint: Checkpoint) -> None:
    """Without its files transformers makes up a tokenizer to which every word is unknown."""
    source = tokenizer_source(checkpoint)
    if not (source.is_local and own_file(checkpoint.root, "config.json")):
        return
    # ByT5 and its kin read bytes, and have no vocabulary.
    kind = (own_json(source, "tokenizer_config.json") or {}).get("tokenizer_class") or ""
    has_vocabulary = any(any(Path(source.id).glob(pattern)) for pattern in _VOCABULARIES)
    if not (has_vocabulary or source.trust_remote_code or kind.startswith(("ByT5", "Canine", "Perceiver"))):
        raise InputError(
            f"{source.id} has no tokenizer; save the one that the model was trained with into that folder, with "
            "`tokenizer.save_pretrained`"
        )


def _check_adapter(checkpoint: Checkpoint) -> None:
    adapter = own_json(checkpoint, ADAPTER_CONFIG)
    if adapter is None:
        is_here = checkpoint.is_local or own_file(checkpoint, "config.json")
        if is_here and not own_file(checkpoint, EXPORT_SETTINGS):
            raise InputError(f"{checkpoint.id} has no {ADAPTER_CONFIG}, so it takes no `base`")
        return
    if checkpoint.is_local:
        has_weights = any(any(Path(checkpoint.id).glob(pattern)) for pattern in _WEIGHTS)
    else:
        has_weights = bool(own_file(checkpoint, "config.json"))
    if has_weights:
        raise InputError(
            f"{checkpoint.id} is ambiguous: it holds a whole model and an adapter, which may already be merged into "
            "it. Keep only one of the two in a folder"
        )
    if adapter.get("peft_type") != "LORA" or adapter.get("alora_invocation_tokens"):
        raise InputError(f"{checkpoint.id} is no plain LoRA adapter, and cannot be a model here")


def saved_quantization(checkpoint: Checkpoint) -> dict[str, object]:
    """The `quantization_config` of a checkpoint that was saved in fewer bits; otherwise empty."""
    config = read_config(checkpoint) or {}
    return config.get("quantization_config") or (config.get("text_config") or {}).get("quantization_config") or {}


def check_packages(checkpoint: Checkpoint) -> None:
    """Raises InputError if transformers needs a package to load the checkpoint which is not installed."""
    config = read_config(checkpoint) or {}
    needed = list(_PACKAGES_BY_QUANTIZATION.get(str(saved_quantization(checkpoint).get("quant_method")), ()))
    if "model_args" in (config.get("vision_config") or {}):
        needed.append("timm")
    missing = [name for name in needed if find_spec(name) is None]
    if checkpoint.trust_remote_code and config.get("auto_map"):
        missing += _missing_imports(checkpoint.root, config["auto_map"])
    if missing:
        names = " ".join(dict.fromkeys(missing))
        raise InputError(f"{checkpoint.id} needs a package that is not installed; run `pip install {names}`")


def _missing_imports(checkpoint: Checkpoint, classes: dict[str, object]) -> list[str]:
    """Of the checkpoint's own code, which is read and not run."""
    from transformers.dynamic_module_utils import get_imports

    files = [own_file(checkpoint, f"{str(name).rpartition('.')[0]}.py") for name in classes.values()]
    return [name for file in files if file for name in get_imports(file) if find_spec(name) is None]
