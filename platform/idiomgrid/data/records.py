"""The records that readers give and tasks use."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, ClassVar, Generic, Literal, NamedTuple, TypeVar

from pydantic import BaseModel, ConfigDict, Field

from idiomgrid.data.links import linked_groups
from idiomgrid.data.text import match_keys, plain_key
from idiomgrid.spec.base import UNHASHED
from idiomgrid.store.files import file_digest
from idiomgrid.store.steps import Step

SplitName = Literal["train", "validation", "test"]


class Record(BaseModel):
    """One item of any task. A subclass adds the task's fields; a new field defaults to None, or stored work is lost."""

    model_config = ConfigDict(frozen=True, extra="forbid")
    found_by: ClassVar[tuple[str, ...]] = ()
    """The fields by whose words a file of predictions may name a row in place of its id. The first is its `text`."""
    answer_labels: ClassVar[tuple[str, ...]] = ()
    """For an answer that is a label and then an explanation, which a file of predictions may give in two columns."""
    labels: ClassVar[Mapping[str, str]] = {}
    """The fields with gold labels by which every report splits the scores, each under its name for `--by`. Rows are
    compared only where these fields agree."""

    id: str
    language: str
    split: SplitName | None = None
    fold: int | None = None
    """Under cross-validation: the fold, from 0, in which this record is tested."""
    validation_folds: tuple[int, ...] | None = None
    """Under cross-validation: the folds in which it is a validation row. In the rest it is trained on."""
    # No model sees these two, so they are stored apart from the data, and editing them retrains nothing.
    columns: Annotated[dict[str, str], UNHASHED] = Field(default_factory=dict, exclude=True)
    """The cells of the user's other columns, by heading."""
    line_breaks: Annotated[dict[str, str], UNHASHED] = Field(default_factory=dict, exclude=True)
    """Fields hold one line. This maps such a text to its form in the file, if that has several lines."""

    def __hash__(self) -> int:
        return hash(self.id)

    @property
    def identity(self) -> str:
        """What an id is made from, where the file has none."""
        return self.model_dump_json(exclude=set(Record.model_fields) - {"language"}, exclude_none=True)

    @property
    def links(self) -> tuple[str, ...]:
        """Records that share a link are not independent: they stay in one split, and are resampled together."""
        return self.word_links(getattr(self, "text", None) or self.identity)

    def word_links(self, text: str) -> tuple[str, ...]:
        """Returns `links` that join this record to any with the same words, however its language spells them."""
        return match_keys(text, self.language)

    @staticmethod
    def groups(records: Sequence["Record"]) -> list[str]:
        """Returns a name for each record's group. Records are in one group when a chain of `links` joins them."""
        groups = linked_groups([record.links for record in records])
        names: dict[str, str] = {}
        for group, record in zip(groups, records, strict=True):
            key = record.split_key
            names[group] = min(key, names.get(group, key))
        return [names[group] for group in groups]

    @property
    def split_key(self) -> str:
        """The least of these among linked records is hashed to place them, so changing it moves records."""
        return min(self.links)

    @staticmethod
    def lasting_key(text: str) -> str:
        """Returns a text without case, spacing or punctuation, for a `split_key`. No release changes this rule."""
        return plain_key(text)

    @property
    def stratum(self) -> str:
        """Each stratum is split in the same proportions."""
        return self.language

    @property
    def sample_key(self) -> str:
        """Records that share this are scored together, so a sample has all of them or none."""
        return self.id

    @property
    def wording(self) -> str:
        """Records with nearly the same wording are near-duplicates. Empty where the words tell nothing."""
        return getattr(self, "text", None) or ""

    @property
    def synonym_key(self) -> str | None:
        """Records of a language that share this are near-duplicates, whatever their words."""
        return None

    @property
    def picture_names(self) -> tuple[str, ...]:
        """The names of its pictures, which are keys of the data set's `pictures`."""
        image = getattr(self, "image", None)
        return (image,) if image else ()

    @property
    def gold_texts(self) -> Sequence[str]:
        """What text metrics compare an answer with. A record with one gold answer needs only a `description`."""
        return getattr(self, "references", None) or [getattr(self, "description", "")]

    def scored_text(self, answer: str) -> str:
        """The part of an answer that text metrics see."""
        return answer

    def answer_parts(self, answer: str) -> list[str]:
        """The parts of an answer that has the trained form. The last one is its gist."""
        return [answer]

    @property
    def report_fields(self) -> dict[str, Any]:
        """What reports show of this item, in place of or beside its `text` and `gold`."""
        return {}

    def _as_written(self, text: str) -> str:
        return self.line_breaks.get(text, text)


R = TypeVar("R", bound=Record)


@dataclass(frozen=True)
class Dataset(Generic[R]):
    """A task's checked and split records, with their pictures."""

    records: Sequence[R]
    pictures: Mapping[str, Path] = field(default_factory=dict)
    """The file behind each picture name that the records use."""
    warnings: Sequence[str] = ()
    lacks_pictures: bool = False
    """Read without `decode_pictures`, a data set may name pictures that are not there. Its text can be scored."""
    order_matters: bool = False
    """Whether a row's position is its identity, as in a submission without ids."""
    seeded_splits: frozenset[str | None] = frozenset()
    """The splits that are a share of our choosing."""
    training: "TrainingSet[R] | None" = None
    """With `data.train`: the set whose train and validation rows a model learns from, in place of these."""
    columns: Sequence[tuple[str, str]] = ()
    """Each heading of the files, and what became of its column."""
    differs_from_version_2: bool = False
    """Whether `data.split_version: 2` would give other records, which a store may hold."""
    _digests: dict[Path, str] = field(default_factory=dict, repr=False, compare=False)
    """Shared with the copies that `dataclasses.replace` makes, so that each picture is hashed once."""

    @cached_property
    def picture_digests(self) -> dict[str, str]:
        """A digest of each picture's bytes, by the picture's name."""
        self._digests.update({path: file_digest(path) for path in set(self.pictures.values()) - self._digests.keys()})
        return {name: self._digests[path] for name, path in self.pictures.items()}


class TrainingSet(NamedTuple, Generic[R]):
    step: Step
    dataset: Dataset[R]
