"""A benchmark, and the cells that it expands into."""

from dataclasses import dataclass
from pathlib import PurePath
from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from idiomgrid.spec.admire import Admire
from idiomgrid.spec.base import UNHASHED, Checkpoint, Settings
from idiomgrid.spec.data import Data
from idiomgrid.spec.generative import Generation, HybridMoe, Pictures, SignalEncoders
from idiomgrid.spec.judges import Judges
from idiomgrid.spec.scoring import Scoring
from idiomgrid.spec.training import Lora, Precision, Resources, Training

Overrides = dict[str, Any]
"""Dotted setting names, such as `lora.rank`, to values."""


class Model(Checkpoint):
    """One row of the grid. A bare string is taken as the id."""

    name: str = Field(min_length=1)
    """Default: the last part of the id."""
    variants: tuple[str, ...] | None = None
    """Run only these of the benchmark's variants."""
    set: Overrides = Field(default_factory=dict)
    """Settings that differ for this model."""

    @model_validator(mode="before")
    @classmethod
    def _from_id(cls, value: Any) -> Any:
        entry = {"id": value} if isinstance(value, str) else value
        if isinstance(entry, dict) and isinstance(entry.get("id"), str):
            return {"name": PurePath(entry["id"]).name, **entry}
        return entry

    @property
    def checkpoint(self) -> Checkpoint:
        return Checkpoint(id=self.id, revision=self.revision, trust_remote_code=self.trust_remote_code)


class Evaluation(Settings):
    split: Literal["validation", "test"] = "test"
    shuffle_pictures: bool = False
    """A control: each evaluated item gets another item's picture."""


class Benchmark(Settings):
    name: str = Field(min_length=1)
    task: Literal["explain", "entail", "admire"] = "explain"
    models: tuple[Model, ...] = Field(min_length=1)
    variants: tuple[str, ...] = Field(min_length=1)
    seeds: tuple[Annotated[int, Field(ge=0, lt=2**32)], ...] = Field(default=(0,), min_length=1)
    conditions: dict[str, Overrides] = Field(default_factory=dict)
    """The whole grid runs once for each of these, as the benchmark `name/condition`."""

    data: Data = Data()
    prompt: str | None = None
    """Default: the task's own."""
    precision: Precision = "fp32"
    pictures: Pictures = Pictures()
    lora: Lora = Lora()
    training: Training = Training()
    signal_encoders: SignalEncoders = SignalEncoders()
    hybrid_moe: HybridMoe = HybridMoe()
    generation: Generation = Generation()
    admire: Admire = Admire()
    evaluation: Evaluation = Evaluation()
    judges: Judges = Judges()
    scoring: Scoring = Scoring()

    resources: Annotated[Resources, UNHASHED] = Resources()
    tracking_uri: Annotated[str | None, UNHASHED] = None
    """An MLflow server. Default: MLFLOW_TRACKING_URI, or else SQLite in a local store."""


@dataclass(frozen=True)
class Cell:
    settings: Benchmark
    """The benchmark, with this cell's condition and its model's own settings applied."""
    model: Model
    variant: str
    seed: int

    @property
    def label(self) -> str:
        """Tells this cell from the job's others, which may differ only in their condition or trial."""
        condition = self.settings.name.partition("/")[2]
        return f"{self.model.name} {self.variant} seed {self.seed}" + (f" ({condition})" if condition else "")
