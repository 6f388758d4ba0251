"""Suits a cell to the GPU that it will get: its precision, the size of its pictures, and its micro-batch."""

import shutil
import subprocess
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any

from idiomgrid.api.backend import files_of
from idiomgrid.api.tasks.base import task_named
from idiomgrid.errors import InputError
from idiomgrid.judges.memory import check_fit
from idiomgrid.pipeline.demand import PIXELS_A_TOKEN, Demand, area_decides_tokens
from idiomgrid.spec.benchmark import Benchmark, Cell
from idiomgrid.spec.sections import with_default
from idiomgrid.spec.training import Resources, Training
from idiomgrid.store.artifacts import Store
from idiomgrid.store.cells import read_cells
from idiomgrid.store.migrate import earlier_default
from idiomgrid.store.steps import Step

if TYPE_CHECKING:
    from idiomgrid.pipeline.plan import PlannedCell

DEFAULT_MAX_PIXELS = 512 * PIXELS_A_TOKEN
# The fastest first. Below two examples at once, recomputing the activations is the smaller loss.
_BATCHINGS = ((4, False), (2, False), (4, True), (2, True), (1, False), (1, True))
_REMEDIES: dict[str, dict[str, Any]] = {
    "precision: bf16": {"precision": "bf16"},
    "quantization: nf4": {"quantization": "nf4"},
    "precision: bf16 and quantization: nf4": {"precision": "bf16", "quantization": "nf4"},
}


@dataclass(frozen=True)
class Gpu:
    memory_gib: float | None = None
    has_bf16: bool = True


def local_gpu() -> Gpu | None:
    """The least of this machine's GPUs, by the driver's own tool, since torch takes seconds to import."""
    with suppress(OSError, ValueError, subprocess.SubprocessError):
        tool = shutil.which("nvidia-smi")
        if tool:
            query = [tool, "--query-gpu=memory.total,compute_cap", "--format=csv,noheader,nounits"]
            lines = subprocess.run(query, capture_output=True, text=True, check=True, timeout=30).stdout.splitlines()
            memory, capability = (
                min(map(float, column)) for column in zip(*(line.split(",") for line in lines), strict=True)
            )
            return Gpu(memory / 1024, capability >= 8)
    return None


def gpu_for(resources: Resources, seen: Gpu | None) -> Gpu | None:
    """One worker's part of a GPU. A card that is asked for but cannot be seen is taken to have bf16."""
    if resources.gpus_per_worker == 0 or not (seen or resources.gpus_per_worker or resources.gpu_memory_gib):
        return None
    card = seen or Gpu()
    memory = resources.gpu_memory_gib or card.memory_gib
    return replace(card, memory_gib=memory and memory * (resources.gpus_per_worker or 1))


class Hardware:
    """The GPUs that a run will find, and what the store holds from runs on other hardware or of older releases."""

    def __init__(self, store: Store, gpu: Callable[[], Gpu | None]) -> None:
        self._store, self._seen = store, cache(gpu)
        self._chosen: dict[tuple[str, str, str], int] = {}

    def suited(self, cell: Cell, has_pictures: bool, plan: Callable[[Cell], "PlannedCell"]) -> "PlannedCell":
        """Raises InputError if work that is left to do cannot fit."""
        gpu = gpu_for(cell.settings.resources, self._seen())
        cells = list(_with_defaults(cell, gpu, has_pictures))
        row = (cell.settings.name, cell.model.name, cell.variant)
        today = len(cells)
        earlier = earlier_default(self._store, cell.method, self._finished[row])
        if earlier:
            as_before = [with_default(one.settings, earlier.setting, earlier.value) for one in cells]
            cells += [replace(cell, settings=settings) for settings in as_before]
        if row not in self._chosen:  # The first seed decides, so that all of a row's seeds agree.
            finished = (at for at, one in enumerate(cells) if self._finished[row] & _costly(plan(one)))
            self._chosen[row] = next(finished, 0) if len(cells) > 1 and self._finished[row] else 0
        planned = plan(cells[min(self._chosen[row], len(cells) - 1)])
        if gpu and gpu.memory_gib:
            missing = [step for step in planned.steps if step.kind != "encode" and not self._store.has(step.key)]
            _check_bf16(planned.cell, missing, gpu)
            demand = Demand.of(planned, missing)
            if demand:
                planned = plan(_fitted(demand, planned.cell, gpu, gpu.memory_gib))
        if earlier and self._chosen[row] >= today:
            return replace(planned, warnings=(f"{cell.model.name} {cell.variant}: {earlier.advice}",))
        return planned

    def check_judges(self, planned: "PlannedCell") -> None:
        """A judge gets whole cards, whatever share of one a cell asks for."""
        card = planned.cell.settings.resources.gpu_memory_gib or (self._seen() or Gpu()).memory_gib
        for step in planned.steps:
            if card and step.kind == "judge" and not self._store.has(step.key):
                check_fit(dict(step.settings)["judges"], card)

    @cached_property
    def _finished(self) -> dict[tuple[str, str, str], set[str]]:
        """The training and predictions that each row has in the store."""
        found = defaultdict[tuple[str, str, str], set[str]](set)
        for record in read_cells(self._store):
            keys = [*record.artifacts("train"), *record.artifacts("predict")]
            found[record.benchmark, record.model, record.variant].update(filter(self._store.has, keys))
        return found


def _check_bf16(cell: Cell, missing: Sequence[Step], gpu: Gpu) -> None:
    """torch imitates bf16 on an older GPU, but vLLM refuses to start, and would do so only after all the training."""
    if not gpu.has_bf16 and cell.settings.precision == "bf16" and any(step.runs_on == "served" for step in missing):
        raise InputError(f"{cell.model.name}: this GPU has no bf16, which vLLM insists on; use the engine transformers")


def _costly(planned: "PlannedCell") -> set[str]:
    return {step.key for step in planned.steps if step.kind in ("train", "predict")}


def _with_defaults(cell: Cell, gpu: Gpu | None, has_pictures: bool) -> Iterator[Cell]:
    """The cell with the defaults that suit its GPU and its model, and then with each way of doing without them."""
    settings = cell.settings
    precisions: list[dict[str, Any]] = [{}]
    if gpu and gpu.has_bf16 and "precision" not in settings.model_fields_set and not _is_frozen_encoder(cell):
        precisions.insert(0, {"precision": "bf16"})
    caps: list[dict[str, Any]] = [{}]
    is_open = "max_pixels" not in settings.pictures.model_fields_set
    if has_pictures and is_open and area_decides_tokens(files_of(cell.model)):
        caps.insert(0, {"pictures": settings.pictures.model_copy(update={"max_pixels": DEFAULT_MAX_PIXELS})})
    for precision in precisions:
        for cap in caps:
            yield replace(cell, settings=settings.model_copy(update=precision | cap))


def _is_frozen_encoder(cell: Cell) -> bool:
    """An encoder predicts in fp32, so only its training has a use for bf16."""
    task: Any = task_named(cell.settings.task)
    return bool(task.abilities(cell).is_encoder and not task.method_of(cell).trains)


def _fitted(demand: Demand, cell: Cell, gpu: Gpu, memory_gib: float) -> Cell:
    """With the fastest batching that fits, where the user left that open. Raises InputError if none does."""
    fastest = next(_batchings(cell.settings))
    settings = fastest if demand.roughly().gib(fastest) <= memory_gib else _fitting(demand, cell.settings, memory_gib)
    if settings:
        return replace(cell, settings=settings)
    open_batching = Training(
        **cell.settings.training.model_dump(exclude={"micro_batch_size", "activation_checkpointing"})
    )
    remedies = {"training.micro_batch_size and activation_checkpointing left unset": {"training": open_batching}}
    remedies |= {name: change for name, change in _REMEDIES.items() if gpu.has_bf16 or "precision" not in change}
    tried = {name: cell.settings.model_copy(update=change) for name, change in remedies.items()}
    remedy = next((name for name, settings in tried.items() if _fitting(demand, settings, memory_gib)), None)
    least = min(map(demand.gib, _batchings(cell.settings)))
    raise InputError(
        f"{cell.model.name} {cell.variant} needs about {least:.0f} GiB, and a worker's GPU has {memory_gib:.0f}. "
        + (f"It would fit with {remedy}" if remedy else "It needs a larger GPU, or several with `engine: vllm`")
        + ". If the GPU is larger, say so with resources.gpu_memory_gib"
    )


def _fitting(demand: Demand, settings: Benchmark, memory_gib: float) -> Benchmark | None:
    return next((one for one in _batchings(settings) if demand.gib(one) <= memory_gib), None)


def _batchings(settings: Benchmark) -> Iterator[Benchmark]:
    given = settings.training.model_fields_set
    for size, checkpointing in _BATCHINGS:
        chosen = {"micro_batch_size": size, "activation_checkpointing": checkpointing}
        if settings.training.zero_stage == 2 and size == Training().micro_batch_size:
            # Where the default fits, more may. The training loop finds out how many.
            del chosen["micro_batch_size"]
        training = settings.training.model_copy(update={name: chosen[name] for name in chosen.keys() - given})
        yield settings.model_copy(update={"training": training})
