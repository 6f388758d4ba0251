"""The rehearsal's plug-in: a back end with the steps of `transformers`, whose model only waits."""

from collections.abc import Sequence
from typing import Any

from benchmarks.speed import waits
from idiomgrid.models.interface import Model
from idiomgrid.models.methods import METHODS, method
from idiomgrid.tasks.backends import BACKENDS, Abilities, Backend, backend


class WaitingModel(Model):
    def __init__(self, name: str) -> None:
        self._name = name

    def generate(self, prompts: Sequence[Any], **_: Any) -> list[str]:
        """Every answer differs, so that the judges have to read them all."""
        waits.work(waits.WORK["predict"])
        return [f"What {self._name} says of item {index}." for index in range(len(prompts))]

    def loglikelihood(self, pairs: Sequence[Any]) -> list[float]:
        raise NotImplementedError("the rehearsal's abilities say that it gives none")


@backend("rehearsal")
class Rehearsal(Backend):
    def abilities(self, entry: Any) -> Abilities:
        return Abilities(trains=True, builds=True, likelihoods=False, pictures=True)

    def settings(self, plan: Any, *, generates: bool) -> dict[str, Any]:
        return BACKENDS["transformers"].settings(plan, generates=generates)

    def inputs(self, plan: Any, fold: int | None) -> dict[str, Any]:
        return BACKENDS["transformers"].inputs(plan, fold)

    def open(self, job: Any) -> Model:
        waits.prepare(job)
        return WaitingModel(job.step.key)


for name in ("finetune", "hybrid_moe", "hybrid_moe_no_ips"):

    @method(f"rehearsed_{name}")
    class Rehearsed(type(METHODS[name])):
        """The paper's method, less the look into a network that is not there."""

        def diagnose(self, items: Any, model: Model) -> dict[str, Any]:
            return {}
