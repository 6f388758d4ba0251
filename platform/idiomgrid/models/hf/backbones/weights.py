"""Loads a backbone's weights, with any adapter that the checkpoint is."""

from collections.abc import Iterable
from typing import Any

from peft import PeftConfig, get_peft_model
from transformers import AutoConfig, BitsAndBytesConfig, PreTrainedConfig, PreTrainedModel

from idiomgrid.compute.device import DTYPES, default_device
from idiomgrid.errors import InputError
from idiomgrid.models.checkpoints import saved_quantization
from idiomgrid.models.folders import ADAPTER_CONFIG, fetch_description, own_file
from idiomgrid.models.hf.attention import caps_scores
from idiomgrid.models.hf.backbones.families import family_of
from idiomgrid.models.hf.resident import resident
from idiomgrid.spec.base import Checkpoint
from idiomgrid.spec.training import Precision

# Gemma 3n and Mamba read these small layers' weights without calling the layers, so they cannot be packed.
_READ_DIRECTLY = ("correction_coefs", "prediction_coefs", "dt_proj")


def load_config(checkpoint: Checkpoint) -> PreTrainedConfig:
    return AutoConfig.from_pretrained(checkpoint.root.id, **checkpoint.root.loading)


def load_backbone(checkpoint: Checkpoint, precision: Precision, *, merges: bool = True) -> PreTrainedModel:
    """The whole model, frozen. Without `merges` an adapter stays apart, where bf16 would round much of it away."""
    load_config(checkpoint)  # So that its configuration is on this machine.
    if saved_quantization(checkpoint):
        return _load_packed(checkpoint, precision)
    return _load_unpacked(checkpoint, precision, merges or checkpoint.base is None)


@resident
def _load_unpacked(checkpoint: Checkpoint, precision: Precision, merges: bool) -> PreTrainedModel:
    return _load(checkpoint, precision, merges)


def load_quantized(checkpoint: Checkpoint, precision: Precision) -> PreTrainedModel:
    """With the decoder's linear layers in NF4, unless the checkpoint was saved in fewer bits already."""
    tower = family_of(load_config(checkpoint)).tower
    if saved_quantization(checkpoint):
        return _load_packed(checkpoint, precision)
    nf4 = BitsAndBytesConfig(
        load_in_4bit=True,
        bnb_4bit_quant_type="nf4",
        bnb_4bit_use_double_quant=True,
        bnb_4bit_compute_dtype=DTYPES[precision],
        # Cached picture features are shared with the cells that are not quantised.
        llm_int8_skip_modules=[*tower, "lm_head", *_READ_DIRECTLY],
    )
    return _load_packed(checkpoint, precision, quantization_config=nf4)


def _load_packed(checkpoint: Checkpoint, precision: Precision, **options: Any) -> PreTrainedModel:
    """Weights are packed as they reach the device, so the model is loaded there. No adapter is merged into them."""
    model = _load(checkpoint, precision, False, device_map={"": default_device()}, **options)
    for layer in model.modules():
        # On a CPU the first pass without gradients would repack a layer in a form that cannot be trained.
        if hasattr(layer, "support_avx512bf16_for_cpu"):
            layer.support_avx512bf16_for_cpu = False
    return model


def _load(checkpoint: Checkpoint, precision: Precision, merges: bool, **options: Any) -> PreTrainedModel:
    if checkpoint.base:
        return _with_adapter(_load(checkpoint.base, precision, True, **options), checkpoint.itself, merges)
    config = load_config(checkpoint)
    model, report = family_of(config).loader.from_pretrained(
        checkpoint.id,
        dtype=DTYPES[precision],
        attn_implementation="eager" if caps_scores(config) else None,
        output_loading_info=True,
        **options,
        **checkpoint.loading,
    )
    missing = sorted(report["missing_keys"])
    if missing:
        raise InputError(f"{checkpoint.id} lacks {len(missing)} of its model's weights, such as {missing[0]}")
    return model.requires_grad_(False)


def _with_adapter(model: PreTrainedModel, adapter: Checkpoint, merges: bool) -> PreTrainedModel:
    revision = adapter.loading["revision"]
    fetch_description(adapter)
    if not own_file(adapter, ADAPTER_CONFIG):  # An exported cell that has trained nothing.
        return model
    misfit = f"the adapter {adapter.id} does not fit {model.name_or_path}"
    config = PeftConfig.from_pretrained(adapter.id, revision=revision)
    # The task only chooses a wrapper for the model, which is not kept.
    config.task_type = None
    try:
        wrapped = get_peft_model(model, config)
        report = wrapped.load_adapter(adapter.id, "default", revision=revision, torch_device="cpu")
    except (RuntimeError, ValueError) as error:
        raise InputError(f"{misfit}: {' '.join(str(error).split())[:300]}") from None
    # PEFT passes over the weights that it has no place for, and leaves those that it does not find as they start.
    unused = [*report.unexpected_keys, *report.missing_keys]
    if unused:
        raise InputError(f"{misfit}: {len(unused)} weights have no counterpart, such as {unused[0]}")
    return (wrapped.merge_and_unload() if merges else wrapped.get_base_model()).requires_grad_(False).eval()


def free(model: PreTrainedModel, paths: Iterable[str]) -> None:
    for path in paths:
        parent, _, name = path.rpartition(".")
        setattr(model.get_submodule(parent), name, None)
