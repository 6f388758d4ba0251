"""A trained cell as a folder that loads without Ray or the store."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import torch
from peft import get_peft_model_state_dict, set_peft_model_state_dict
from PIL import Image
from safetensors.torch import load_file
from torch import Tensor

from idiomgrid.api.method import METHODS, GenerativeMethod
from idiomgrid.api.model import Prompt
from idiomgrid.api.tasks.templates import fill
from idiomgrid.compute.device import default_device
from idiomgrid.data.text import match_key
from idiomgrid.errors import InputError, StepError
from idiomgrid.models.folders import EXPORT_SETTINGS
from idiomgrid.models.hf.adapters import ADAPTER_FILE, PEFT_PREFIX, SOFT_TOKENS_FILE, save_tensors, write_adapter
from idiomgrid.models.hf.backbones.families import is_encoder_decoder
from idiomgrid.models.hf.building import build_model
from idiomgrid.models.hf.decoding import Decoding
from idiomgrid.models.hf.generative_model import GenerativeModel
from idiomgrid.models.hf.signals import SignalEncoder
from idiomgrid.plugins import PluginFile, PluginFiles
from idiomgrid.spec.base import Settings, checkpoints_in
from idiomgrid.spec.generative import Architecture, Generation

_METHOD = "method.safetensors"


class Shot(Settings):
    idiom: str
    prompt: str
    separator: str = " "
    """Counts only where the answer continues the prompt."""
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
    """Answers one question at a time. To be shown pictures, the network needs its vision tower."""

    network: GenerativeModel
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
        shots = tuple(
            (shot.prompt, shot.separator + shot.answer)
            for shot in self.shots
            if match_key(shot.idiom) != match_key(text)
        )
        prompter, limits = self.network.prompter, self.generation
        may_reason = not cast(GenerativeMethod, METHODS[self.architecture.variant]).trains
        example = prompter.example(Prompt((prompt,), self.system_prompt, shots), None, picture, may_reason=may_reason)
        if self._signals:
            example |= self._signals.text(text) | ({} if picture is None else self._signals.picture(picture))
        opened = may_reason and prompter.opens_reasoning
        decoding = Decoding(limits.max_new_tokens, limits.reasoning_allowance, in_reasoning=opened)
        [reply] = self.network.eval().generate([example], decoding)
        if reply.refusal:
            raise StepError(f"the model gave no answer: {reply.refusal}")
        return str(reply)

    @cached_property
    def _signals(self) -> SignalEncoder | None:
        encoders = self.architecture.signal_encoders
        return SignalEncoder(encoders, next(self.network.parameters()).device) if encoders else None


def export(pipeline: Pipeline, folder: str | Path, plugins: Sequence[PluginFile] = ()) -> None:
    folder, network, architecture = Path(folder), pipeline.network, pipeline.architecture
    folder.mkdir(parents=True, exist_ok=True)
    if architecture.lora:
        adapter = get_peft_model_state_dict(network.backbone, save_embedding_layers=False)
        if not adapter:
            raise ValueError("export the network before merging its LoRA")
        config = replace(network.backbone.peft_config["default"], **_auto_class(network))
        write_adapter(adapter, config, architecture.backbone, folder)
    if network.soft_tokens is not None:
        save_tensors(network.soft_tokens.state_dict(), folder / SOFT_TOKENS_FILE)
    if architecture.method_source:
        save_tensors(_trained(network), folder / _METHOD)
    for file in plugins:
        (folder / file.name).write_text(file.source, encoding="utf-8")
    shared = {field.name: getattr(pipeline, field.name) for field in fields(pipeline) if field.name != "network"}
    settings = _Exported(**shared, plugins=tuple(file.name for file in plugins))
    (folder / EXPORT_SETTINGS).write_text(settings.model_dump_json(indent=2), encoding="utf-8")


def _auto_class(network: GenerativeModel) -> dict[str, Any]:
    """What PEFT's auto classes need to load the backbone: a task, or for a vision model its class."""
    if network.family.sees_pictures:
        kind = type(network.backbone)
        return {
            "task_type": None,
            "auto_mapping": {"base_model_class": kind.__name__, "parent_library": kind.__module__},
        }
    return {"task_type": "SEQ_2_SEQ_LM" if is_encoder_decoder(network.backbone.config) else "CAUSAL_LM"}


def _trained(network: GenerativeModel) -> dict[str, Tensor]:
    return {name: weight.data for name, weight in network.backbone.named_parameters() if weight.requires_grad}


def load(folder: str | Path, *, device: torch.device | None = None, trust_remote_code: bool = False) -> Pipeline:
    """A folder may come from anyone, so it cannot allow a checkpoint's own code to run: only the caller can."""
    folder = Path(folder)
    if not (folder / EXPORT_SETTINGS).is_file():
        raise InputError(f"{folder} is not an exported cell: it has no {EXPORT_SETTINGS}")
    settings = _Exported.model_validate_json((folder / EXPORT_SETTINGS).read_bytes())
    architecture = settings.architecture
    for checkpoint in checkpoints_in(architecture):
        if checkpoint.trust_remote_code and not trust_remote_code:
            raise InputError(f"{checkpoint.id} runs code of its own; pass trust_remote_code=True to allow it")
    if settings.plugins:
        if not trust_remote_code:
            raise InputError(f"{folder} runs {settings.plugins[0]}; pass trust_remote_code=True to allow it")
        paths = [folder / Path(name).name for name in settings.plugins]
        PluginFiles(tuple(PluginFile(path.name, path.read_text(encoding="utf-8")) for path in paths)).load()
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(settings.seed)
        network = build_model(architecture, keep_vision_tower=True, device=device)
    if architecture.lora:
        adapter = {name.removeprefix(PEFT_PREFIX): weight for name, weight in load_file(folder / ADAPTER_FILE).items()}
        if adapter.keys() != get_peft_model_state_dict(network.backbone, save_embedding_layers=False).keys():
            raise InputError(f"{folder / ADAPTER_FILE} does not fit {architecture.backbone.id}")
        set_peft_model_state_dict(network.backbone, adapter)
    if network.soft_tokens is not None:
        network.soft_tokens.load_state_dict(load_file(folder / SOFT_TOKENS_FILE))
    if architecture.method_source:
        weights = load_file(folder / _METHOD)
        if weights.keys() != _trained(network).keys():
            raise InputError(f"{folder / _METHOD} does not fit the method {architecture.variant}")
        network.backbone.load_state_dict(weights, strict=False)
    network.merge_lora()
    shared = {name: value for name, value in settings if name != "plugins"}
    return Pipeline(network.to(device or default_device()), **shared)
