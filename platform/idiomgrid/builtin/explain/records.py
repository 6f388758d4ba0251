"""An idiom with its meanings."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal, get_args

from pydantic import Field

from idiomgrid import Record
from idiomgrid.text import match_key

Tone = Literal["Humor", "Ridicule", "Affection", "Aspiration", "Fear", "Sorrow", "Deception"]
TONES: tuple[Tone, ...] = get_args(Tone)


class Idiom(Record):
    found_by = ("idiom",)
    labels: ClassVar[Mapping[str, str]] = {"tone": "tones"}

    idiom: str
    """Empty in a corpus of pictures alone."""
    meaning: str
    other_meanings: tuple[str, ...] | None = None
    literal: str | None = Field(default=None, title="a literal translation")
    tones: tuple[Tone, ...] | None = None
    """None where the corpus gives none; empty where it says that no tone applies."""
    image: str | None = None
    pronunciation: str | None = None

    @property
    def text(self) -> str:
        """The figurative words."""
        return self.idiom

    @property
    def meanings(self) -> tuple[str, ...]:
        """Every gold meaning, `meaning` first."""
        return (self.meaning, *(self.other_meanings or ()))

    @property
    def description(self) -> str:
        """What a model is trained to write."""
        return _described(self.literal, self.meaning)

    @property
    def references(self) -> tuple[str, ...]:
        """What text metrics compare with: a description for each meaning, with the file's line breaks."""
        literal = self.literal and self._as_written(self.literal)
        return tuple(_described(literal, self._as_written(meaning)) for meaning in self.meanings)

    def answer_parts(self, answer: str) -> list[str]:
        return answer.split("Meaning:")

    @property
    def report_fields(self) -> dict[str, Any]:
        return {"tones": self.tones}

    @property
    def identity(self) -> str:
        return f"{self.language} {self.idiom or self.image} | {self.meaning}"

    @property
    def links(self) -> tuple[str, ...]:
        """Without words, the meaning tells which pictures are of one idiom."""
        if self.idiom:
            return super().links
        return (f"image {self.image}", *self.word_links(self.meaning))

    @property
    def split_key(self) -> str:
        words = self.idiom or self.meaning
        return self.lasting_key(words) or words

    @property
    def synonym_key(self) -> str | None:
        return match_key(self.meaning) or None


def _described(literal: str | None, meaning: str) -> str:
    if literal is None:
        return meaning
    stop = "" if literal.endswith((".", "!", "?")) else "."
    return f"Literally: {literal}{stop} Meaning: {meaning}"
