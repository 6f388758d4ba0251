"""The settings that stand beside a row: those that set it apart from the others, and that its names do not say."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

from idiomgrid.report.identity import grouped, made_with
from idiomgrid.spec.dotted import flatten
from idiomgrid.store.cells import CellRecord

_OF_THE_MODEL = ("backbone", "encoder", "encoding", "encodings", "endpoint", "vllm", "model", "predictions", "digest")
"""The settings that a model's name stands for. Which of them a cell has tells what kind of model it is."""
_BENCHMARK_NAMES = {"layout.chat": "chat", "shots.count": "shots"}
"""Steps' settings that a benchmark file calls otherwise."""
_INTERNAL = ("layout", "protocol", "variant", "task")
"""These follow from other settings, and no benchmark file has them."""


def named_settings(record: CellRecord) -> dict[str, Any]:
    """All that decides a cell's predictions but the seed, by the names that a benchmark file would use."""
    settings, named = made_with(record), {}
    for name, value in settings.items():
        # The step that asks a trained ranker repeats some of its training's settings.
        is_repeat = name.startswith("encoder.") and name.removeprefix("encoder.") in settings
        if not is_repeat:
            named[_BENCHMARK_NAMES.get(name, name)] = value
    return named


def is_internal(name: str) -> bool:
    return name.partition(".")[0] in _INTERNAL or name.endswith(("_source", ".source"))


class _Step(NamedTuple):
    """A step, as far as it tells which settings its cell could have had."""

    kind: str | None
    settings: frozenset[str]
    """The names at the top of its recipe, which leaves out the settings that are not set."""

    @classmethod
    def of(cls, kind: str | None, recipe: Mapping[str, Any]) -> "_Step":
        """A benchmark writes the settings of `architecture` at its top."""
        settings = recipe["settings"]
        return cls(kind, frozenset([*settings, *settings.get("architecture", ())]))

    def is_like(self, other: "_Step") -> bool:
        """Whether both do the same sort of work: they are of one kind, and share most of their settings' names."""
        shared = self.settings & other.settings
        unshared = self.settings ^ other.settings
        return self.kind == other.kind and (not unshared or len(shared) > len(unshared))


class _Cell:
    def __init__(self, record: CellRecord) -> None:
        self.record = record
        self.settings = named_settings(record)
        self.written = dict(flatten(record.origin.benchmark)) if record.origin else {}
        """What the benchmark itself said, without defaults."""
        self.kind = sorted({name.partition(".")[0] for name in self.settings}.intersection(_OF_THE_MODEL))
        self.steps = {key: _Step.of(record.steps.get(key), recipe) for key, recipe in record.recipes.items()}
        first_predictions = next(iter(record.artifacts("predict")), "")
        self.prediction_step = self.steps.get(first_predictions, _Step("predict", frozenset()))

    @property
    def profile(self) -> str:
        """Shared by the cells that look the same to a cell of another model."""
        shown = {name: value for name, value in self.settings.items() if not _is_of_the_model(name)}
        return repr([self.record.variant, self.kind, sorted(self.prediction_step.settings), shown])


def differences(records: Sequence[CellRecord]) -> list[dict[str, Any]]:
    """For each cell, what sets it apart from the others, less what a model's or a variant's name says already."""
    cells = list(map(_Cell, records))
    varying = []
    for name in sorted(set().union(*(cell.settings for cell in cells))):
        if any(_differ(name, cell, cells[0]) for cell in cells):
            varying.append(name)
    # One cell stands for all that look the same, so that the work grows in step with the cells.
    examples = [same[0] for same in grouped(cells, lambda cell: cell.profile)]
    by_model = defaultdict(list)
    for cell in cells:
        by_model[cell.record.model].append(cell)
    return [_differences_of(cell, varying, by_model[cell.record.model], examples) for cell in cells]


def _differences_of(
    cell: _Cell, varying: Sequence[str], same_model: Sequence[_Cell], examples: Sequence[_Cell]
) -> dict[str, Any]:
    others = [*same_model, *examples]
    shown = {name for name in varying if any(_tells_apart(name, cell, other) for other in others)}
    # An internal setting is shown only where two rows would otherwise read the same.
    for other in same_model:
        if other.record.variant == cell.record.variant and not any(_differ(name, cell, other) for name in shown):
            shown |= {name for name in varying if _differ(name, cell, other)}
    return {name: cell.settings.get(name) for name in sorted(shown)}


def _differ(name: str, one: _Cell, other: _Cell) -> bool:
    return one.settings.get(name) != other.settings.get(name)


def _is_of_the_model(name: str) -> bool:
    return name.partition(".")[0] in _OF_THE_MODEL


def _tells_apart(name: str, one: _Cell, other: _Cell) -> bool:
    if not _differ(name, one, other) or is_internal(name):
        return False
    same_model = one.record.model == other.record.model
    if not same_model and _is_of_the_model(name):
        return False
    if not same_model and one.kind != other.kind:
        # An encoder, an endpoint and a local model each have defaults of their own, and the planner picks a precision.
        chosen = name != "precision" and one.written.get(name) != other.written.get(name)
        return name in one.settings and (chosen or name in ("data", "data.train"))
    if one.record.variant == other.record.variant:
        return same_model or name in one.settings
    # Lists are of a method's own steps, and differ whenever methods do.
    if name not in one.settings or any(isinstance(cell.settings.get(name), list) for cell in (one, other)):
        return False
    return name in other.settings or _could_have(name, one, other)


def _could_have(name: str, one: _Cell, other: _Cell) -> bool:
    """Whether the other cell could have had this one's setting: `zero_shot` could have no epochs."""
    section = name[: name.rfind(".") + 1]
    # A frozen encoder and a cross-encoder have different settings under this one name.
    if section == "encoder.":
        return False
    if not one.prediction_step.is_like(other.prediction_step):
        return False
    if not any(key.startswith(section) for key in other.settings):
        return False
    steps = [step for step in one.steps.values() if name in step.settings]
    return not steps or any(step.is_like(theirs) for step, theirs in product(steps, other.steps.values()))
