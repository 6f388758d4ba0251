"""A figurative claim with its premise."""

from typing import Any, Literal, get_args

from idiomgrid import Record
from idiomgrid.builtin.entail.parsing import read_answer

Label = Literal["entailment", "contradiction"]


class Claim(Record):
    """A figurative claim that a premise, in words (FLUTE) or as a picture (V-FLUTE), entails or contradicts."""

    found_by = ("claim", "premise")
    answer_labels = get_args(Label)

    claim: str
    label: Label
    explanation: str
    other_explanations: tuple[str, ...] | None = None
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

    @property
    def gold_texts(self) -> tuple[str, ...]:
        """Every gold explanation, `explanation` first, with the file's line breaks."""
        return tuple(map(self._as_written, (self.explanation, *(self.other_explanations or ()))))

    @property
    def references(self) -> tuple[str, ...]:
        """A description for each explanation."""
        return tuple(f"{self.label.capitalize()}. {explanation}" for explanation in self.gold_texts)

    def scored_text(self, answer: str) -> str:
        """The label is scored apart."""
        return read_answer(answer)[1]

    @property
    def report_fields(self) -> dict[str, Any]:
        return {"text": f"Premise: {self.premise}\nClaim: {self.claim}"} if self.premise else {}

    @property
    def identity(self) -> str:
        return f"{self.claim} | {self.premise} | {self.image}"

    @property
    def _shared(self) -> list[tuple[str, str]]:
        named = [("text", self.claim), ("text", self.premise), ("idiom", self.idiom)]
        return [(kind, text) for kind, text in named if text]

    @property
    def _picture_link(self) -> list[str]:
        return [f"image {self.image}"] if self.image else []

    @property
    def links(self) -> tuple[str, ...]:
        """A pair shares its claim, its premise, its idiom or its picture."""
        words = [f"{kind} {key}" for kind, text in self._shared for key in self.word_links(text)]
        return (*words, *self._picture_link)

    @property
    def split_key(self) -> str:
        return min([f"{kind} {self.lasting_key(text)}" for kind, text in self._shared] + self._picture_link)

    @property
    def stratum(self) -> str:
        return f"{self.language} {self.phenomenon}"
