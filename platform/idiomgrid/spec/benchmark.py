"""A benchmark, and the cells that it expands into."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import Field, PrivateAttr, ValidationError, model_validator

from idiomgrid.errors import InputError, suggest
from idiomgrid.plugins import PluginFiles
from idiomgrid.spec.base import UNHASHED, Overrides, Settings
from idiomgrid.spec.data import Data
from idiomgrid.spec.generative import Generation, Pictures, SignalEncoders
from idiomgrid.spec.judges import Judges
from idiomgrid.spec.model import ModelEntry
from idiomgrid.spec.scoring import Scoring
from idiomgrid.spec.sections import WithSections
from idiomgrid.spec.training import Lora, Precision, Resources, Training

S = TypeVar("S", bound=Settings)
OUTSIDE = "outside"
"""The variant of predictions that were made elsewhere."""


class Variant(Settings):
    """A method with settings of its own, under a name. A bare string is taken as a method's name."""

    name: str = Field(min_length=1)
    """Its row's name."""
    base: str = Field(min_length=1)
    """The method. Default: the name."""
    set: Overrides = Field(default_factory=dict)
    """Settings that differ for this variant."""

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        entry = {"name": value} if isinstance(value, str) else value
        return {"base": entry.get("name"), **entry} if isinstance(entry, dict) else entry

    @model_validator(mode="after")
    def _within_its_row(self) -> Self:
        for name in self.set:
            if name.partition(".")[0] in ("name", "task", "plugins", "models", "variants", "conditions"):
                raise ValueError(f"a variant cannot set {name}")
        return self


class Evaluation(Settings):
    split: Literal["validation", "test"] = "test"
    """The rows that are scored."""
    shuffle_pictures: bool = False
    """A control: each evaluated item gets another item's picture."""


class Benchmark(WithSections):
    """A plug-in's own settings, such as `choice`, are read with `section`."""

    name: str = Field(min_length=1)
    """Names the leaderboard and the MLflow experiment. Default: the file's name."""
    plugins: tuple[Path, ...] = ()
    """Python files that register methods, metrics, tasks, judges or back ends."""
    task: str = "explain"
    """`explain`, `entail`, `choice`, `admire`, or a plug-in's."""
    models: tuple[ModelEntry, ...] = Field(min_length=1)
    variants: tuple[Variant, ...] = Field(min_length=1)
    seeds: tuple[Annotated[int, Field(ge=0, lt=2**32)], ...] = Field(default=(0,), min_length=1)
    """Of initialisation, the order of the data and the shots. The split has its own."""
    conditions: dict[str, Overrides] = Field(default_factory=dict)
    """The whole grid runs once for each of these, as the benchmark `name/condition`."""

    data: Data = Data()
    prompt: str | None = None
    """A template with `{text}`, the idiom or claim. It may name any other field or column but the answer;
    `{language}` is the language's English name. Default: the task's own."""
    system_prompt: str | None = Field(default=None, min_length=1)
    """Plain text. Without a chat template it stands first."""
    shots: int = Field(default=0, ge=0)
    """Answered examples before each item, drawn from the train split by the seed and shown without pictures. All
    items get the same ones, but never one of their own idiom."""
    chat: bool = True
    """Use the model's chat template, if it has one."""
    precision: Precision = "fp32"
    """Default: `auto`, which is `bf16` on a GPU that has it and else `fp32`. A row finished in fp32 stays so."""
    quantization: Literal["nf4"] | None = None
    """Holds the decoder's frozen linear layers in four bits, as QLoRA does."""
    pictures: Pictures = Pictures()
    lora: Lora = Lora()
    training: Training = Training()
    signal_encoders: SignalEncoders = SignalEncoders()
    generation: Generation = Generation()
    evaluation: Evaluation = Evaluation()
    judges: Judges = Field(default_factory=Judges)
    scoring: Scoring = Scoring()
    options: dict[str, dict[str, Any]] = Field(default_factory=dict)
    """Each plug-in's own settings, under its name."""

    resources: Annotated[Resources, UNHASHED] = Resources()
    tracking_uri: Annotated[str | None, UNHASHED] = Field(default=None, exclude=True, repr=False)
    """An MLflow server. Default: MLFLOW_TRACKING_URI, or else SQLite in a local store."""

    _folders: tuple[Path, ...] = PrivateAttr(())

    @model_validator(mode="before")
    @classmethod
    def _auto_is_unset(cls, value: Any) -> Any:
        """The planner chooses the precision of a benchmark that sets none."""
        if isinstance(value, dict) and value.get("precision") == "auto":
            return {name: entry for name, entry in value.items() if name != "precision"}
        return value

    def model_post_init(self, context: Any) -> None:
        self._folders = tuple((context or {}).get("folders", ()))

    def options_of(self, plugin: str, options_type: type[S]) -> S:
        try:
            return options_type.model_validate(self.options.get(plugin, {}), context={"file_folders": self._folders})
        except ValidationError as error:
            problems = []
            for entry in error.errors():
                name, cause = ".".join(map(str, entry["loc"])), entry["msg"]
                if entry["type"] == "extra_forbidden":
                    known = options_type.model_fields
                    cause = f"unknown setting; {suggest(name, known) if known else f'{plugin} has none'}"
                problems.append(f"options.{plugin}.{name}: {cause}")
            raise InputError(*problems) from None


@dataclass(frozen=True)
class Cell:
    """One model, variant and seed of a benchmark: the unit that is trained and scored."""

    # First, so that a worker has loaded the plug-ins before it unpickles what they define.
    plugins: PluginFiles = field(default=PluginFiles(), kw_only=True)
    settings: Benchmark
    """The benchmark, with this cell's condition and its model's and variant's own settings applied."""
    model: ModelEntry
    variant: str
    seed: int
    base: str | None = None
    unavailable: Mapping[str, str] = field(default_factory=dict)
    """Checkpoints that cannot be had, to the reason. A metric that nobody named is left out if it needs one."""

    @property
    def method(self) -> str:
        """The name of the registered method that its variant runs."""
        return self.base or self.variant

    @property
    def label(self) -> str:
        """Tells this cell from the job's others, which may differ only in their condition or trial."""
        condition = self.settings.name.partition("/")[2]
        return f"{self.model.name} {self.variant} seed {self.seed}" + (f" ({condition})" if condition else "")
