"""A trained cell as a folder that loads without Ray or the store."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import torch
from peft import get_peft_model_state_dict, set_peft_model_state_dict
from PIL import Image
from safetensors.torch import load_file, save_file

from idiomgrid.errors import InputError
from idiomgrid.models.device import default_device
from idiomgrid.models.explainer import Explainer, build_explainer
from idiomgrid.models.signals import SignalEncoder
from idiomgrid.spec.base import Settings
from idiomgrid.spec.generative import Architecture, Generation

_SETTINGS, _ADAPTER, _SOFT_TOKENS = "idiomgrid.json", "adapter_model.safetensors", "hybrid_moe.safetensors"
_PEFT_PREFIX = "base_model.model."


class _Exported(Settings):
    architecture: Architecture
    prompt_template: str
    generation: Generation


@dataclass
class Pipeline:
    """Answers one question at a time. To be shown pictures, the explainer needs its vision tower."""

    explainer: Explainer
    architecture: Architecture
    prompt_template: str
    generation: Generation

    def explain(self, text: str, picture: Image.Image | None = None, **prompt_fields: str) -> str:
        try:
            prompt = self.prompt_template.format(text=text, **prompt_fields)
        except KeyError as error:
            raise InputError(f"this model's prompt also needs the field {error}") from error
        example = self.explainer.prompter.example(prompt, None, picture)
        if self._signals:
            example |= self._signals.text(text) | ({} if picture is None else self._signals.picture(picture))
        return self.explainer.eval().generate([example], self.generation.max_new_tokens)[0].text

    @cached_property
    def _signals(self) -> SignalEncoder | None:
        encoders = self.architecture.signal_encoders
        return SignalEncoder(encoders, next(self.explainer.parameters()).device) if encoders else None


def export(
    explainer: Explainer, architecture: Architecture, prompt_template: str, generation: Generation, folder: str | Path
) -> None:
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    if architecture.lora:
        adapter = get_peft_model_state_dict(explainer.backbone, save_embedding_layers=False)
        if not adapter:
            raise ValueError("export the explainer before merging its LoRA")
        save_file({_PEFT_PREFIX + name: weight for name, weight in adapter.items()}, folder / _ADAPTER)
        backbone = architecture.backbone
        origin = {"base_model_name_or_path": backbone.id, "revision": backbone.loading["revision"]}
        replace(explainer.backbone.peft_config["default"], inference_mode=True, **origin).save_pretrained(folder)
    if explainer.soft_tokens is not None:
        save_file(explainer.soft_tokens.state_dict(), folder / _SOFT_TOKENS)
    settings = _Exported(architecture=architecture, prompt_template=prompt_template, generation=generation)
    (folder / _SETTINGS).write_text(settings.model_dump_json(indent=2), encoding="utf-8")


def load(folder: str | Path, *, device: torch.device | None = None, trust_remote_code: bool = False) -> Pipeline:
    """A folder may come from anyone, so it cannot allow a checkpoint's own code to run: only the caller can."""
    folder = Path(folder)
    if not (folder / _SETTINGS).is_file():
        raise InputError(f"{folder} is not an exported cell: it has no {_SETTINGS}")
    settings = _Exported.model_validate_json((folder / _SETTINGS).read_bytes())
    architecture, encoders = settings.architecture, settings.architecture.signal_encoders
    for checkpoint in [architecture.backbone, *([encoders.text, encoders.image] if encoders else [])]:
        if checkpoint.trust_remote_code and not trust_remote_code:
            raise InputError(f"{checkpoint.id} runs code of its own; pass trust_remote_code=True to allow it")
    explainer = build_explainer(architecture, keep_vision_tower=True)
    if architecture.lora:
        adapter = {name.removeprefix(_PEFT_PREFIX): weight for name, weight in load_file(folder / _ADAPTER).items()}
        if adapter.keys() != get_peft_model_state_dict(explainer.backbone, save_embedding_layers=False).keys():
            raise InputError(f"{folder / _ADAPTER} does not fit {architecture.backbone.id}")
        set_peft_model_state_dict(explainer.backbone, adapter)
    if explainer.soft_tokens is not None:
        explainer.soft_tokens.load_state_dict(load_file(folder / _SOFT_TOKENS))
    explainer.merge_lora()
    return Pipeline(
        explainer.to(device or default_device()), architecture, settings.prompt_template, settings.generation
    )
