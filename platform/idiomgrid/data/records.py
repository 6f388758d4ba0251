"""The records that readers give and tasks use."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Generic, Literal, TypeVar, get_args

from pydantic import BaseModel, ConfigDict

from idiomgrid.store.files import file_digest

SplitName = Literal["train", "validation", "test"]
Tone = Literal["Humor", "Ridicule", "Affection", "Aspiration", "Fear", "Sorrow", "Deception"]
TONES: tuple[Tone, ...] = get_args(Tone)
Label = Literal["entailment", "contradiction"]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    id: str
    language: str
    split: SplitName | None = None


class Idiom(Record):
    idiom: str
    meaning: str
    literal: str | None = None
    tones: tuple[Tone, ...] | None = None
    """None where the corpus gives none; empty where it says that no tone applies."""
    image: str | None = None
    pronunciation: str | None = None

    @property
    def text(self) -> str:
        """The figurative words."""
        return self.idiom

    @property
    def description(self) -> str:
        """What a model is trained to write, and what text metrics compare with."""
        if self.literal is None:
            return self.meaning
        stop = "" if self.literal.endswith((".", "!", "?")) else "."
        return f"Literally: {self.literal}{stop} Meaning: {self.meaning}"


class Claim(Record):
    """A figurative claim that a premise, in words (FLUTE) or as a picture (V-FLUTE), entails or contradicts."""

    claim: str
    label: Label
    explanation: str
    premise: str | None = None
    image: str | None = None
    idiom: str | None = None
    phenomenon: str | None = None

    @property
    def text(self) -> str:
        """The figurative words."""
        return self.claim

    @property
    def description(self) -> str:
        """What a model is trained to write."""
        return f"{self.label.capitalize()}. {self.explanation}"


R = TypeVar("R", bound=Record)


@dataclass(frozen=True)
class Dataset(Generic[R]):
    records: Sequence[R]
    pictures: Mapping[str, Path] = field(default_factory=dict)
    """The file behind each picture name that the records use."""
    warnings: Sequence[str] = ()

    @cached_property
    def picture_digests(self) -> dict[str, str]:
        return {name: file_digest(path) for name, path in self.pictures.items()}
