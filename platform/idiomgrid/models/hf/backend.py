"""A model that transformers runs in the worker's own process."""

from typing import TYPE_CHECKING, Any, ClassVar, cast

from idiomgrid.api.backend import Abilities, Backend, Pin, backend, files_of, pinned
from idiomgrid.api.model import Model
from idiomgrid.errors import InputError
from idiomgrid.models.checkpoints import (
    check_files,
    check_packages,
    check_tokenizer,
    exported_architecture,
    saved_quantization,
)
from idiomgrid.models.folders import read_config, template_text
from idiomgrid.models.hf.support import (
    check_backbone,
    check_lora,
    is_encoder_decoder,
    layout_of,
    lora_reaches_experts,
    sees_pictures,
)
from idiomgrid.spec.base import Checkpoint, checkpoints_in
from idiomgrid.spec.generative import Architecture, Generation, PromptLayout
from idiomgrid.spec.model import ModelEntry
from idiomgrid.store.artifacts import Store
from idiomgrid.store.steps import Job, Step

if TYPE_CHECKING:
    from idiomgrid.engine.plan import CellPlan


@backend("transformers")
class Transformers(Backend):
    takes: ClassVar[tuple[str, ...]] = ("trust_remote_code", "temperature", "sees_pictures", "base")
    trains_experts = True
    """It can run a LoRA on the experts of a mixture of experts."""

    def resolve(self, entry: ModelEntry, store: Store, pin: Pin, *, ask: bool) -> ModelEntry:
        entry = pinned(entry, pin)
        check_files(files_of(entry))
        check_tokenizer(files_of(entry))
        return entry

    def abilities(self, entry: ModelEntry) -> Abilities:
        return Abilities(trains=True, builds=True, pictures=sees_pictures(files_of(entry)))

    def has_chat_template(self, entry: ModelEntry) -> bool:
        return "{" in template_text(files_of(entry))

    def suited(self, architecture: Architecture, plan: "CellPlan") -> Architecture:
        files, lora = files_of(plan.cell.model), architecture.lora
        several = any(len(record.picture_names) > 1 for record in plan.dataset.records)
        layout = layout_of(
            files, architecture.layout or PromptLayout(), architecture.pictures, several_pictures=several
        )
        found = {
            "layout": None if layout == PromptLayout() else layout,
            "lora_on_experts": (lora and self.trains_experts and lora_reaches_experts(files, lora)) or None,
        }
        return _with_exported_parts(architecture, files).model_copy(update=found)

    def check(self, plan: "CellPlan") -> None:
        entry, settings, method = plan.cell.model, plan.cell.settings, plan.method
        check_backbone(files_of(entry))
        self._check_weights(plan)
        if plan.architecture.lora:
            check_lora(plan.architecture.lora)
        if not entry.sees_pictures and read_config(files_of(entry)) and self.abilities(entry).pictures:
            raise InputError(f"{entry.name}: sees_pictures cannot be turned off for a local model that has them")
        if not is_encoder_decoder(files_of(entry)):
            return
        if method.overrides("soft_tokens"):
            raise InputError(
                f"{entry.id} cannot take {method.name}: soft tokens need a causal language model, and this is an "
                "encoder-decoder. Leave that variant out of this model's `variants:`"
            )
        if method.trains and settings.training.zero_stage == 3 and settings.resources.workers > 1:
            raise InputError(f"{entry.id} is an encoder-decoder, which ZeRO-3 cannot train; set training.zero_stage=2")

    def _check_weights(self, plan: "CellPlan") -> None:
        files, settings, trains = files_of(plan.cell.model), plan.cell.settings, plan.method.trains
        saved = saved_quantization(files)
        if trains or self.runs_on == "worker":
            check_packages(files)
        if settings.quantization and saved and not saved.get("load_in_4bit"):
            raise InputError(f"{files.id} was saved as {saved.get('quant_method')}, so it cannot take quantization")
        if trains and (settings.quantization or saved):
            if settings.training.zero_stage == 3:
                raise InputError("ZeRO-3 cannot shard quantised weights; with quantization, set training.zero_stage=2")
            if files.base:
                raise InputError(f"{files.id} is an adapter, which quantised weights would round away; merge it first")

    def settings(self, plan: "CellPlan", *, generates: bool) -> dict[str, Any]:
        cell, found = plan.cell, dict[str, Any](architecture=plan.architecture)
        if generates:
            generation = found["generation"] = cell.settings.generation
            if plan.architecture.precision == "bf16" and generation.batch_size:
                found["bf16_batch_size"] = generation.batch_size
            if cell.model.temperature:
                found |= {"temperature": cell.model.temperature, "seed": cell.seed}
        return found

    def inputs(self, plan: "CellPlan", fold: int | None) -> dict[str, Step]:
        return plan.features | ({"weights": plan.weights(fold)} if plan.method.trains else {})

    def prepare(self, model: Model, job: Job[Any]) -> None:
        """Each data set has frozen features of its own."""
        from idiomgrid.models.hf.encoding import features_of

        cast(Any, model).features = features_of(job)

    def open(self, job: Job[Any]) -> Model:
        from idiomgrid.models.hf.encoding import features_of
        from idiomgrid.models.hf.model import LocalModel
        from idiomgrid.models.hf.trained import trained_network

        given, training = dict(job.settings), job.step.inputs.get("weights")
        return LocalModel(
            trained_network(
                given["architecture"], job.store, training.key if training else None, keep_vision_tower=False
            ),
            features_of(job),
            given.get("generation", Generation()),
            temperature=given.get("temperature", 0.0),
            seed=given.get("seed", 0),
            is_trained=training is not None or bool(given["architecture"].exported),
        )


def _with_exported_parts(architecture: Architecture, files: Checkpoint) -> Architecture:
    """An exported cell answers as it was trained to: at once, and through its soft tokens if it has any."""
    exported = exported_architecture(files)
    if exported is None or not (exported.lora or exported.method_source):
        return architecture
    if exported.method_source:
        raise InputError(f"{files.id} needs the code of its method {exported.variant}; run its own benchmark instead")
    if exported.signal_encoders is None:
        return architecture.model_copy(update={"exported": True})
    if architecture.lora or architecture.method_source:
        raise InputError(f"{files.id} has soft tokens of its own, so it takes only the variant zero_shot")
    if any(one.trust_remote_code for one in checkpoints_in(exported.signal_encoders)) and not files.trust_remote_code:
        raise InputError(f"the signal encoders of {files.id} run code of their own; set trust_remote_code to allow it")
    ours = {name: getattr(architecture, name) for name in ("backbone", "pictures", "precision", "quantization")}
    # Its LoRA comes with the checkpoint, as that of any adapter.
    return exported.model_copy(update=ours | {"lora": None, "exported": True})
