"""A trained cell as a folder that loads without Ray or the store."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path

import torch
from peft import get_peft_model_state_dict, set_peft_model_state_dict
from PIL import Image
from safetensors.torch import load_file, save_file
from torch import Tensor

from idiomgrid.data.text import match_key
from idiomgrid.errors import InputError
from idiomgrid.models.building import build_model
from idiomgrid.models.device import default_device
from idiomgrid.models.folders import check_unchanged
from idiomgrid.models.generative_model import GenerativeModel
from idiomgrid.models.prompt import Prompt, fill
from idiomgrid.models.signals import SignalEncoder
from idiomgrid.plugins import PluginFile, PluginFiles
from idiomgrid.spec.base import Settings
from idiomgrid.spec.generative import Architecture, Generation

_SETTINGS, _ADAPTER, _SOFT_TOKENS = "idiomgrid.json", "adapter_model.safetensors", "hybrid_moe.safetensors"
_METHOD, _PEFT_PREFIX = "method.safetensors", "base_model.model."


class Shot(Settings):
    idiom: str
    prompt: str
    answer: str


class _Exported(Settings):
    architecture: Architecture
    prompt_template: str
    generation: Generation
    system_prompt: str | None = None
    shots: tuple[Shot, ...] = ()
    seed: int = 0
    plugins: tuple[str, ...] = ()
    """The files in the folder that define its method."""


@dataclass
class Pipeline:
    """Answers one question at a time. To be shown pictures, the explainer needs its vision tower."""

    explainer: GenerativeModel
    architecture: Architecture
    prompt_template: str
    generation: Generation
    system_prompt: str | None = None
    shots: tuple[Shot, ...] = ()
    seed: int = 0

    def explain(self, text: str, picture: Image.Image | None = None, **prompt_fields: str) -> str:
        try:
            prompt = fill(self.prompt_template, {"text": text, "idiom": text, "claim": text} | prompt_fields)
        except KeyError as error:
            raise InputError(f"this model's prompt also needs the field {error}") from error
        shots = tuple((shot.prompt, shot.answer) for shot in self.shots if match_key(shot.idiom) != match_key(text))
        example = self.explainer.prompter.example(Prompt(prompt, self.system_prompt, shots), None, picture)
        if self._signals:
            example |= self._signals.text(text) | ({} if picture is None else self._signals.picture(picture))
        return self.explainer.eval().generate([example], self.generation.max_new_tokens)[0].text

    @cached_property
    def _signals(self) -> SignalEncoder | None:
        encoders = self.architecture.signal_encoders
        return SignalEncoder(encoders, next(self.explainer.parameters()).device) if encoders else None


def export(pipeline: Pipeline, folder: str | Path, plugins: Sequence[PluginFile] = ()) -> None:
    folder, explainer, architecture = Path(folder), pipeline.explainer, pipeline.architecture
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
    if architecture.method_source:
        save_file(_trained(explainer), folder / _METHOD)
    for file in plugins:
        (folder / file.name).write_text(file.source, encoding="utf-8")
    shared = {field.name: getattr(pipeline, field.name) for field in fields(pipeline) if field.name != "explainer"}
    settings = _Exported(**shared, plugins=tuple(file.name for file in plugins))
    (folder / _SETTINGS).write_text(settings.model_dump_json(indent=2), encoding="utf-8")


def _trained(explainer: GenerativeModel) -> dict[str, Tensor]:
    return {name: weight.data for name, weight in explainer.backbone.named_parameters() if weight.requires_grad}


def load(folder: str | Path, *, device: torch.device | None = None, trust_remote_code: bool = False) -> Pipeline:
    """A folder may come from anyone, so it cannot allow a checkpoint's own code to run: only the caller can."""
    folder = Path(folder)
    if not (folder / _SETTINGS).is_file():
        raise InputError(f"{folder} is not an exported cell: it has no {_SETTINGS}")
    settings = _Exported.model_validate_json((folder / _SETTINGS).read_bytes())
    architecture = settings.architecture
    for checkpoint in architecture.checkpoints:
        check_unchanged(checkpoint)
        if checkpoint.trust_remote_code and not trust_remote_code:
            raise InputError(f"{checkpoint.id} runs code of its own; pass trust_remote_code=True to allow it")
    if settings.plugins:
        if not trust_remote_code:
            raise InputError(f"{folder} runs {settings.plugins[0]}; pass trust_remote_code=True to allow it")
        paths = [folder / Path(name).name for name in settings.plugins]
        PluginFiles(tuple(PluginFile(path.name, path.read_text(encoding="utf-8")) for path in paths)).load()
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(settings.seed)
        explainer = build_model(architecture, keep_vision_tower=True)
    if architecture.lora:
        adapter = {name.removeprefix(_PEFT_PREFIX): weight for name, weight in load_file(folder / _ADAPTER).items()}
        if adapter.keys() != get_peft_model_state_dict(explainer.backbone, save_embedding_layers=False).keys():
            raise InputError(f"{folder / _ADAPTER} does not fit {architecture.backbone.id}")
        set_peft_model_state_dict(explainer.backbone, adapter)
    if explainer.soft_tokens is not None:
        explainer.soft_tokens.load_state_dict(load_file(folder / _SOFT_TOKENS))
    if architecture.method_source:
        weights = load_file(folder / _METHOD)
        if weights.keys() != _trained(explainer).keys():
            raise InputError(f"{folder / _METHOD} does not fit the method {architecture.variant}")
        explainer.backbone.load_state_dict(weights, strict=False)
    explainer.merge_lora()
    shared = {name: value for name, value in settings if name != "plugins"}
    return Pipeline(explainer.to(device or default_device()), **shared)
