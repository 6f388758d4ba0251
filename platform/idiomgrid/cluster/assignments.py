"""The steps that a run has to do."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from idiomgrid.pipeline.plan import PlannedCell, judges_of, missing_steps
from idiomgrid.spec.judges import Judges
from idiomgrid.spec.training import Resources
from idiomgrid.store.artifacts import Store
from idiomgrid.store.steps import Step


@dataclass(frozen=True)
class Assignment:
    """A step to do, with what the first cell that needs it asks of the cluster."""

    step: Step
    resources: Resources
    label: str
    model: str = ""

    @property
    def judges(self) -> Judges | None:
        return judges_of(self.step)

    @property
    def is_hosted(self) -> bool:
        """Whether it asks a model that is hosted for many steps together."""
        return self.step.runs_on == "served" or self.judges is not None

    @cached_property
    def rests_on(self) -> set[str]:
        return {step.key for step in self.step.chain()} - {self.step.key}


def assignments_for(cells: Sequence[PlannedCell], store: Store) -> list[Assignment]:
    found: dict[str, Assignment] = {}
    users = Counter(key for planned in cells for key in planned.record.steps)
    for planned in cells:
        for step in missing_steps(planned, store):
            resources = planned.cell.settings.resources
            if step.runs_on != "trainers":
                resources = resources.model_copy(update={"workers": 1, "spread": False})
            label = step.name if users[step.key] > 1 else f"{planned.cell.label}: {step.name}"
            found.setdefault(step.key, Assignment(step, resources, label, planned.cell.model.id))
    return list(found.values())
