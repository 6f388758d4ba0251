"""A model that transformers runs in the worker's own process."""

from typing import Any, ClassVar, cast

from idiomgrid.errors import InputError
from idiomgrid.models.folders import read_config
from idiomgrid.models.interface import Model
from idiomgrid.models.support import (
    check_backbone,
    check_lora,
    is_encoder_decoder,
    layout_of,
    lora_reaches_experts,
    sees_pictures,
)
from idiomgrid.spec.generative import Architecture, Generation, PromptLayout
from idiomgrid.spec.model import ModelEntry
from idiomgrid.store.artifacts import Store
from idiomgrid.store.steps import Job, Step
from idiomgrid.tasks.backends import Abilities, Backend, Pin, backend, files_of, pinned
from idiomgrid.tasks.generative.planning import CellPlan


@backend("transformers")
class Transformers(Backend):
    takes: ClassVar[tuple[str, ...]] = ("trust_remote_code", "temperature", "sees_pictures")
    trains_experts = True
    """It can run a LoRA on the experts of a mixture of experts."""

    def resolve(self, entry: ModelEntry, store: Store, pin: Pin, *, ask: bool) -> ModelEntry:
        return pinned(entry, pin)

    def abilities(self, entry: ModelEntry) -> Abilities:
        return Abilities(trains=True, builds=True, pictures=sees_pictures(files_of(entry)))

    def suited(self, architecture: Architecture, entry: ModelEntry) -> Architecture:
        files, lora = files_of(entry), architecture.lora
        layout = layout_of(files, architecture.layout or PromptLayout(), architecture.pictures)
        found = {
            "layout": None if layout == PromptLayout() else layout,
            "lora_on_experts": (lora and self.trains_experts and lora_reaches_experts(files, lora)) or None,
        }
        return architecture.model_copy(update=found)

    def check(self, plan: CellPlan) -> None:
        entry, settings, method = plan.cell.model, plan.cell.settings, plan.method
        check_backbone(files_of(entry))
        if plan.architecture.lora:
            check_lora(plan.architecture.lora)
        if not entry.sees_pictures and read_config(files_of(entry)) and self.abilities(entry).pictures:
            raise InputError(f"{entry.name}: sees_pictures cannot be turned off for a local model that has them")
        if settings.quantization and method.trains and settings.training.zero_stage == 3:
            raise InputError("ZeRO-3 cannot shard quantised weights; with quantization, set training.zero_stage=2")
        if not is_encoder_decoder(files_of(entry)):
            return
        if method.overrides("soft_tokens"):
            raise InputError(
                f"{entry.id} cannot take {method.name}: soft tokens need a causal language model, and this is an "
                "encoder-decoder. Leave that variant out of this model's `variants:`"
            )
        if method.trains and settings.training.zero_stage == 3 and settings.resources.workers > 1:
            raise InputError(f"{entry.id} is an encoder-decoder, which ZeRO-3 cannot train; set training.zero_stage=2")

    def settings(self, plan: CellPlan, *, generates: bool) -> dict[str, Any]:
        cell, found = plan.cell, dict[str, Any](architecture=plan.architecture)
        if generates:
            generation = found["generation"] = cell.settings.generation
            if plan.architecture.precision == "bf16" and generation.batch_size:
                found["bf16_batch_size"] = generation.batch_size
            if cell.model.temperature:
                found |= {"temperature": cell.model.temperature, "seed": cell.seed}
        return found

    def inputs(self, plan: CellPlan, fold: int | None) -> dict[str, Step]:
        return plan.features | ({"weights": plan.weights(fold)} if plan.method.trains else {})

    def prepare(self, model: Model, job: Job[Any]) -> None:
        """Each data set has frozen features of its own."""
        from idiomgrid.tasks.generative.encoding import features_of

        cast(Any, model).features = features_of(job)

    def open(self, job: Job[Any]) -> Model:
        from idiomgrid.models.local import LocalModel
        from idiomgrid.tasks.generative.encoding import features_of
        from idiomgrid.tasks.generative.trained import trained_network

        given, training = dict(job.settings), job.step.inputs.get("weights")
        return LocalModel(
            trained_network(
                given["architecture"], job.store, training.key if training else None, keep_vision_tower=False
            ),
            features_of(job),
            given.get("generation", Generation()),
            temperature=given.get("temperature", 0.0),
            seed=given.get("seed", 0),
            is_trained=training is not None,
        )
