"""A checkpoint that vLLM runs on Ray Serve. Its LoRA is trained by transformers, as any other."""

from typing import TYPE_CHECKING, Any

from idiomgrid.api.backend import Abilities, backend, files_of
from idiomgrid.api.model import Model
from idiomgrid.errors import InputError
from idiomgrid.models.folders import read_config
from idiomgrid.models.hf.backend import Transformers
from idiomgrid.models.hf.support import sees_pictures
from idiomgrid.spec.endpoint import Chat, Vllm
from idiomgrid.spec.model import ModelEntry
from idiomgrid.store.steps import Job, Step

if TYPE_CHECKING:
    from idiomgrid.engine.plan import CellPlan
_SERVER = ("arguments", "tensor_parallel", "gpus", "max_model_len", "python")
_PLAIN_LORA = {"use_rslora", "target_modules", "exclude_modules", "layers_to_transform", "layers_pattern"}
_CALLS = {"concurrency": 256, "timeout_seconds": 900.0}


@backend("vllm")
class VllmBackend(Transformers):
    runs_on = "served"
    loads_weights = False
    trains_experts = False
    takes = (*Transformers.takes, *_SERVER, "requests")

    def abilities(self, entry: ModelEntry) -> Abilities:
        return Abilities(trains=True, pictures=sees_pictures(files_of(entry)))

    def check(self, plan: "CellPlan") -> None:
        super().check(plan)
        entry, lora = plan.cell.model, plan.architecture.lora
        config, refused = read_config(files_of(entry)) or {}, f"{entry.name} cannot run on the engine {self.name}"
        if files_of(entry).base:
            raise InputError(f"{refused}: it is an adapter; merge it into its base, or use the engine transformers")
        if config.get("is_encoder_decoder") or config.get("model_type") == "paligemma":
            raise InputError(f"{refused}: it reads its prompt in both directions, so an answer's tokens would leak")
        if lora and (
            other := [name for name, on in (lora.model_extra or {}).items() if on and name not in _PLAIN_LORA]
        ):
            raise InputError(f"{refused} as {plan.cell.variant}: vLLM loads a plain LoRA, without lora.{other[0]}")
        if lora and entry.replica_gpus and plan.architecture.precision == "fp32":
            raise InputError(f"{refused} as {plan.cell.variant} in fp32: its LoRA kernels need `precision: bf16`")

    def settings(self, plan: "CellPlan", *, generates: bool) -> dict[str, Any]:
        entry, generation = plan.cell.model, plan.cell.settings.generation
        server = entry.model_dump(include=set(_SERVER))
        if "max_model_len" not in entry.model_fields_set:
            config = read_config(files_of(entry)) or {}
            context = config.get("text_config", config).get("max_position_embeddings") or config.get("n_positions")
            wanted = entry.max_model_len + generation.reasoning_allowance
            server["max_model_len"] = min(wanted, context or entry.max_model_len)
        sampling = {
            "max_tokens": generation.max_new_tokens,
            "reasoning_tokens": generation.reasoning_tokens,
            "temperature": entry.temperature,
            "seed": plan.cell.seed if entry.temperature else None,
        }
        chat = Chat(**_CALLS | entry.requests.model_dump(exclude_unset=True), **(sampling if generates else {}))
        return {"architecture": plan.architecture, "vllm": Vllm(**server), "sampling": chat}

    def inputs(self, plan: "CellPlan", fold: int | None) -> dict[str, Step]:
        return {"weights": plan.weights(fold)} if plan.method.trains else {}

    def open(self, job: Job[Any]) -> Model:
        from idiomgrid.models.vllm.model import VllmModel

        return VllmModel(job)
