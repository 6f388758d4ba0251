"""The cells that both sides run."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from idiomgrid.errors import InputError
from idiomgrid.pipeline.grid import Grid, find_document
from idiomgrid.pipeline.importing import Source
from idiomgrid.spec.base import Overrides
from idiomgrid.spec.benchmark import Cell


@dataclass(frozen=True)
class Workload:
    benchmark: str
    overrides: Overrides
    scratch: Path

    def cells(self) -> list[Cell]:
        cells = Grid(find_document(self.benchmark), self.overrides).cells()
        if len({cell.model.id for cell in cells}) > 1 or {cell.variant for cell in cells} != {"finetune"}:
            raise InputError(f"{self.benchmark}: the comparison takes one model, and the variant finetune")
        return cells

    def changed(self, overrides: Overrides) -> Self:
        return replace(self, overrides=self.overrides | overrides)

    def one_batch(self) -> Self:
        """Little more data than one batch needs, since every picture has to be encoded."""
        settings = self.cells()[0].settings
        return self.changed({"data.limit": math.ceil(settings.training.batch_size / settings.data.split.train) + 2})


def dataset_of(cell: Cell) -> Any:
    return Source(cell.settings.task, cell.settings.data).dataset
