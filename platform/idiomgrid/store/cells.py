"""The store's index of cells: what ran, with which settings, and where its artifacts are."""

import time
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from idiomgrid.store.manifests import Kind, StoreReader


class DataDescription(BaseModel):
    """What a report must say of the rows that a cell is scored on."""

    title: str | None = None
    """None for data that no benchmark file describes, as are the next four."""
    asks: str | None = None
    makers: str | None = None
    licence: str | None = None
    group: str | None = None
    """The heading under which an overview takes the mean of such sets."""
    languages: list[str] = Field(default_factory=list)
    """The codes of the evaluated rows' languages."""
    split: str = "test"
    """The evaluated split, by its authors' name for it if they have another, such as `dev`."""
    split_is_ours: bool = False
    """The evaluated rows are a seeded share that we chose."""
    our_protocol: str | None = None
    """What we do that the set's authors do not, in a sentence. None if the protocol is theirs."""
    items: int = 0
    sampled_from: int | None = None
    """How many items there are without `data.limit`. None if all are evaluated."""
    folds: int | None = None
    """Under cross-validation, where every row is evaluated once."""
    trained_on: str | None = None
    """The title or file of the other set that this cell learns from."""
    near_duplicates: int = 0
    """Evaluated rows with a near-duplicate among those that this cell learns from. 0 if it learns from none."""
    location: str | None = None
    """The path, URI or address that the data came from."""


class Origin(BaseModel):
    """What is needed to repeat a cell. It holds no `tracking_uri`, which may have a password."""

    file: str | None = None
    """The benchmark's path, or its name if it is shipped."""
    overrides: dict[str, Any] = Field(default_factory=dict)
    """What `--set` and `--data` said."""
    benchmark: dict[str, Any]
    """A whole benchmark of this one cell, with every layer of settings applied."""
    versions: dict[str, str] = Field(default_factory=dict)
    """Of the libraries on the machine that started the run which made the predictions. Empty if unknown."""


class Presentation(BaseModel):
    """What a cell's plug-ins and its benchmark file tell a report. It is stored, so that reporting runs no plug-in."""

    purpose: str = ""
    """What the task asks of a model, such as "to explain idioms"."""
    set_citations: list[str] = Field(default_factory=list)
    """Of the task and of the data."""
    method_citation: str | None = None
    labels: dict[str, str] = Field(default_factory=dict)
    """As `Record.labels`."""


class CellRecord(BaseModel):
    """One model, variant and seed of a benchmark, as the store lists it."""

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
    recipes: dict[str, dict[str, Any]] = Field(default_factory=dict)
    """The recipe of each step that the predictions rest on, but the data, by key. Empty in the first release's."""
    method: str | None = None
    """The variant's base. None in the first release's records, where the variant is the method."""
    method_meaning: str | None = None
    data: DataDescription | None = None
    """In no hash. None in older records."""
    presentation: Presentation | None = None
    """In no hash. None in older records, so read it with `migrate.presentation`."""
    origin: Origin | None = None
    """In no hash. None in older records."""
    sweep: str | None = None
    last_run: float | None = None
    """When a run last asked for this cell, even if it had nothing to do."""
    created: float = Field(default_factory=time.time)

    def artifacts(self, kind: Kind) -> list[str]:
        """The keys of the cell's steps of one kind, inputs first."""
        return [key for key, step_kind in self.steps.items() if step_kind == kind]

    @property
    def label(self) -> str:
        """Names the cell for users, with the id that `--only cell=ID` takes."""
        return f"{self.id}  {self.benchmark}: {self.model} {self.variant} seed {self.seed}"

    @property
    def score(self) -> str:
        """The key of the cell's own scores, its last step."""
        return self.artifacts("score")[-1]


def save_cell(store: StoreReader, record: CellRecord) -> None:
    store.files.write(f"cells/{record.id}.json", record.model_dump_json().encode())
    store.damage.pop(f"cells/{record.id}.json", None)


def read_cell(store: StoreReader, cell_id: str) -> CellRecord | None:
    path = f"cells/{cell_id}.json"
    content = store.files.read(path)
    try:
        return None if content is None else CellRecord.model_validate_json(content)
    except ValidationError:
        store.warn_of_damage(
            path,
            "Its cell is left out, so a row may lack a seed. `idiomgrid run` of that cell's benchmark writes the "
            "file again, without training; delete it if the cell is not wanted",
        )
        return None


def read_cells(store: StoreReader) -> list[CellRecord]:
    """Every cell that was ever started, finished or not, oldest first."""
    records = (read_cell(store, name.removesuffix(".json")) for name in store.files.names("cells"))
    return sorted(filter(None, records), key=lambda record: record.created)
