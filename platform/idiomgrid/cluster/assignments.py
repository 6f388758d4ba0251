"""The steps that a run has to do."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from idiomgrid.api.tasks.settings import Inference
from idiomgrid.pipeline.plan import PlannedCell, judges_of, missing_steps
from idiomgrid.spec.base import Checkpoint, checkpoints_in
from idiomgrid.spec.judges import Judges
from idiomgrid.spec.training import Resources
from idiomgrid.store.artifacts import Store
from idiomgrid.store.steps import Kind, Step


@dataclass(frozen=True)
class Assignment:
    """A step to do, with what the first cell that needs it asks of the cluster."""

    step: Step
    resources: Resources
    label: str
    model: str = ""
    """Whose backbone it loads, if any."""
    unjudged: frozenset[str] = frozenset()
    """For an early pass at a step: the keys of the steps that wait for a judge, and so are not waited for."""
    members: tuple["Assignment", ...] = ()
    """For a step that stands for several on one model: each of them, in the order in which they are done."""

    @property
    def model_key(self) -> str | None:
        """Shared by the steps that one open model can answer."""
        return self.step.settings.model_key if isinstance(self.step.settings, Inference) else None

    @property
    def key(self) -> str:
        return _early(self.step.key) if self.unjudged else self.step.key

    @property
    def stage(self) -> Kind:
        return _stage(self.step)

    @property
    def judges(self) -> Judges | None:
        return judges_of(self.step)

    @property
    def is_hosted(self) -> bool:
        """Whether it asks a model that is hosted for many steps together."""
        return self.step.runs_on == "served" or self.judges is not None

    @cached_property
    def rests_on(self) -> set[str]:
        """The keys of the assignments that must end first."""
        keys = {step.key for step in self.step.chain()}
        return (({_early(key) for key in keys} | keys) - self.unjudged) - {self.key}

    @cached_property
    def checkpoints(self) -> list[Checkpoint]:
        return list(checkpoints_in(self.step.settings))


def _stage(step: Step) -> Kind:
    """A baseline that asks the cell's model takes as long as its predictions do, and is scheduled like them."""
    return "predict" if isinstance(step.settings, Inference) else step.kind


def _early(key: str) -> str:
    return f"{key}, early"


def with_early_passes(assignments: Sequence[Assignment], store: Store) -> list[Assignment]:
    """The judges start last, so a step that can do without their verdicts also runs before them."""
    judging = {each.key for each in assignments if each.judges}
    late = frozenset(each.key for each in assignments if each.judges or judging & each.rests_on)
    passes = []
    for each in assignments:
        can_go_early = each.key in late - judging and late.isdisjoint(each.step.required)
        if can_go_early and not store.manifest(each.key):
            passes.append(replace(each, label=f"{each.label} without the judges", unjudged=late))
        passes.append(each)
    return passes


def assignments_for(cells: Sequence[PlannedCell], store: Store) -> list[Assignment]:
    found: dict[str, Assignment] = {}
    users = Counter(key for planned in cells for key in planned.record.steps)
    for planned in cells:
        for step in missing_steps(planned, store):
            resources = planned.cell.settings.resources
            if step.runs_on != "trainers":
                resources = resources.model_copy(update={"workers": 1, "spread": False})
            label = step.name if users[step.key] > 1 else f"{planned.cell.label}: {step.name}"
            model = "" if _stage(step) == "score" else planned.cell.model.id
            found.setdefault(step.key, Assignment(step, resources, label, model))
    return list(found.values())
