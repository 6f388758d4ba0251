"""The back end of encoders, which answer `PairScore`. Importing this loads no torch."""

from typing import TYPE_CHECKING, Any, Self

from idiomgrid.api.backend import ENCODER_BACKEND, Abilities, Backend, backend, files_of
from idiomgrid.api.requests import PairScorer
from idiomgrid.api.tasks.base import task_named
from idiomgrid.api.work import Fitting
from idiomgrid.errors import InputError
from idiomgrid.models.encoders.cross_settings import CrossEncoderSettings
from idiomgrid.models.encoders.frozen import Encoder, Reading
from idiomgrid.models.encoders.kinds import encoder_kind, small_file
from idiomgrid.models.encoders.scorers import ByCosine, ByHead
from idiomgrid.models.encoders.tuning import EncoderTraining, finetune, training_settings
from idiomgrid.models.folders import read_config
from idiomgrid.spec.base import Checkpoint, Settings
from idiomgrid.spec.model import ModelEntry
from idiomgrid.store.steps import Job, Step

if TYPE_CHECKING:
    from idiomgrid.engine.plan import CellPlan

MAX_TOKENS = 512
"""Of a pair, where the task does not describe the cross-encoder."""
_CHANGES_A_LANGUAGE_MODEL = ("answer", "adapt", "soft_tokens", "loss")


class DualEncoderSettings(Settings):
    backbone: Checkpoint
    kind: Reading

    def resolved(self, *, ask_hub: bool) -> Self:
        if self.kind == "sentences" and small_file(self.backbone, "modules.json", ask_hub=ask_hub) is False:
            raise InputError(
                f"{self.backbone.id} is an encoder with neither a sentence embedding nor a ranking or entailment head, "
                "so it cannot choose untrained; give it `variants: [finetune]`"
            )
        return self


@backend(ENCODER_BACKEND)
class EncoderBackend(Backend):
    """Takes the place of `transformers` for an encoder: a cross-encoder scores by its head, and any other by cosine."""

    def takes_over(self, entry: ModelEntry) -> bool:
        return entry.backend == "transformers" and encoder_kind(files_of(entry)) is not None

    def abilities(self, entry: ModelEntry) -> Abilities:
        reads_pictures = encoder_kind(files_of(entry)) in ("clip", "open_clip")
        return Abilities(trains=True, builds=True, likelihoods=False, pictures=reads_pictures, is_encoder=True)

    def check(self, plan: "CellPlan") -> None:
        entry, settings, method = plan.cell.model, plan.cell.settings, plan.method
        if entry.backend == self.name:
            raise InputError(f"{entry.name}: an encoder is known by its files; leave out `engine: {self.name}`")
        if any(map(method.overrides, _CHANGES_A_LANGUAGE_MODEL)):
            raise InputError(f"{entry.name} is an encoder, and {method.name} needs a language model")
        if method.trains and plan.abilities.pictures:
            raise InputError(f"{entry.name} ranks by cosine and is not trained here; give it `variants: [zero_shot]`")
        if plan.cross_encoder and not method.trains:
            files = files_of(entry)
            if read_config(files) and encoder_kind(files) != "head":
                cause = "this model has no ranking or entailment head, so it must be trained"
                raise InputError(f"{plan.cell.label}: {cause}")
        foreign = {
            "shots": settings.shots,
            "system_prompt": settings.system_prompt,
            "temperature": entry.temperature,
            "quantization": settings.quantization,
        }
        given = [name for name, value in foreign.items() if value]
        if given:
            raise InputError(*(f"{entry.name} is an encoder, and has no use for {name}" for name in given))

    def settings(self, plan: "CellPlan", *, generates: bool) -> dict[str, Any]:
        entry, kind = plan.cell.model, encoder_kind(files_of(plan.cell.model))
        if plan.cross_encoder:
            plan.cross_encoder.check()
            return {"encoder": plan.cross_encoder}
        if plan.method.trains or kind == "head":
            return {"encoder": CrossEncoderSettings(backbone=entry.checkpoint, lora=None, max_tokens=MAX_TOKENS)}
        reading: Reading = kind if kind == "clip" or kind == "open_clip" else "sentences"
        dual = DualEncoderSettings(backbone=entry.checkpoint, kind=reading)
        return {"encoder": dual, "sees_pictures": reading != "sentences" and entry.sees_pictures}

    def inputs(self, plan: "CellPlan", fold: int | None) -> dict[str, Step]:
        return {"weights": plan.weights(fold)} if plan.method.trains else {}

    def fitting(self, plan: "CellPlan", fold: int | None) -> Fitting:
        cell, encoder = plan.cell, self.settings(plan, generates=False)["encoder"]
        settings = EncoderTraining(
            **plan.prompting(fold),
            encoder=encoder,
            training=training_settings(cell.settings.training, encoder),
            precision=cell.settings.precision,
            seed=cell.seed,
        )
        return Fitting("cross-encoder", finetune, settings)

    def open(self, job: Job[Any]) -> PairScorer:
        encoder = job.settings.encoder
        if isinstance(encoder, DualEncoderSettings):
            return ByCosine(Encoder(encoder.backbone, encoder.kind), job.settings.sees_pictures)
        task: Any = task_named(job.settings.task)
        # A stored cell's settings come as JSON.
        cross = CrossEncoderSettings.model_validate(encoder)
        return ByHead(cross, job.trainings, keeps_ending=task.continues_prompt)
