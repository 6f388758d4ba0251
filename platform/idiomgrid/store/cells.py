"""The store's index of cells: what ran, with which settings, and where its artifacts are."""

import time
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from idiomgrid.store.artifacts import Store
from idiomgrid.store.steps import Kind


class CellRecord(BaseModel):
    id: str
    """A hash of the names below and of the score step's recipe."""
    benchmark: str
    task: str
    model: str
    variant: str
    seed: int
    settings: dict[str, Any]
    """The settings that decide this cell's result, by dotted name. The seed is not among them."""
    revisions: dict[str, str]
    """Each pretrained model that the cell used, to its revision."""
    data_hash: str
    steps: dict[str, Kind]
    """The key of each of the cell's artifacts, to its kind; inputs come first."""
    sweep: str | None = None
    created: float = Field(default_factory=time.time)

    def artifacts(self, kind: Kind) -> list[str]:
        return [key for key, step_kind in self.steps.items() if step_kind == kind]

    @property
    def score(self) -> str:
        return self.artifacts("score")[-1]


def save_cell(store: Store, record: CellRecord) -> None:
    store.files.write(f"cells/{record.id}.json", record.model_dump_json().encode())


def read_cell(store: Store, cell_id: str) -> CellRecord | None:
    try:
        return CellRecord.model_validate_json(store.files.read(f"cells/{cell_id}.json") or b"")
    except ValidationError:
        return None


def read_cells(store: Store) -> list[CellRecord]:
    """Every cell that was ever started, finished or not, oldest first."""
    records = (read_cell(store, name.removesuffix(".json")) for name in store.files.names("cells"))
    return sorted(filter(None, records), key=lambda record: record.created)
