"""The service's routes: what they take and give, and their limits."""

from typing import Annotated, Any, Generic, TypeVar

from pydantic import BaseModel, ConfigDict, Discriminator, Field, Tag

from idiomgrid.builtin.explain.records import Tone
from idiomgrid.judges.verdicts import Case, IvVerdict, ToneVerdict
from idiomgrid.spec.judges import Role

MAX_BODY_BYTES = 16 * 2**20
MAX_ITEMS = 128
MAX_CHARACTERS = 20_000
MAX_PIXELS = 4096 * 4096
MAX_PENDING_ITEMS = 512
MAX_MEANINGS = 16
LIMITS = (
    f"Limits: {MAX_BODY_BYTES // 2**20} MiB a body, {MAX_ITEMS} items a batch, {MAX_CHARACTERS:,} characters a text, "
    f"{MAX_PIXELS:,} pixels a picture, and {MAX_PENDING_ITEMS} items waiting in all."
)

ROUTES: dict[Role, str] = {"tone": "/v1/idio-tone", "iv": "/v1/iv", "meaning": "/v1/meaning"}
CASE_FIELDS: dict[Role, tuple[str, ...]] = {
    "tone": ("explanation",),
    "iv": ("description",),
    "meaning": ("prediction", "meaning"),
}

Text = Annotated[str, Field(max_length=MAX_CHARACTERS)]
Gold = Annotated[str, Field(max_length=MAX_CHARACTERS, pattern=r"\S")]
T = TypeVar("T")


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid")


class ToneItem(Strict):
    explanation: Text
    tones: list[Tone] | None = Field(default=None, description="Gold tones, for `score`.")


class IvItem(Strict):
    description: Text
    idiom: Text | None = Field(default=None, description="With `image`, for `iv_visual`.")
    literal: Text | None = Field(default=None, description="The gold literal translation, for `iv_literal`.")
    meaning: Text | None = Field(default=None, description="The gold meaning, for `iv_meaning`.")
    image: str | None = Field(default=None, description="The picture's file in base64; never a URL or a path.")


class MeaningItem(Strict):
    prediction: Text
    meaning: Gold | Annotated[list[Gold], Field(min_length=1, max_length=MAX_MEANINGS)] = Field(
        description="The gold meaning, or several, of which the best counts."
    )

    @property
    def cases(self) -> list[Case]:
        return [(self.prediction, gold) for gold in ([self.meaning] if isinstance(self.meaning, str) else self.meaning)]


class Batch(Strict, Generic[T]):
    items: list[T] = Field(max_length=MAX_ITEMS)


def _form(body: Any) -> str:
    return "batch" if isinstance(body, dict) and "items" in body else "item"


ToneBody = Annotated[Annotated[Batch[ToneItem], Tag("batch")] | Annotated[ToneItem, Tag("item")], Discriminator(_form)]
IvBody = Annotated[Annotated[Batch[IvItem], Tag("batch")] | Annotated[IvItem, Tag("item")], Discriminator(_form)]
MeaningBody = Annotated[
    Annotated[Batch[MeaningItem], Tag("batch")] | Annotated[MeaningItem, Tag("item")], Discriminator(_form)
]


class ToneResult(ToneVerdict):
    score: float | None = None


class IvResult(IvVerdict):
    iv: float | None = None
    iv_literal: float | None = None
    iv_visual: float | None = None
    iv_meaning: float | None = None


class Results(BaseModel, Generic[T]):
    results: list[T]
    signature: str = Field(description="The judge that gave these verdicts.")


class Hosted(BaseModel):
    judges: dict[str, str] = Field(default_factory=dict, description="Each judge's signature.")
    signatures: dict[str, str] = Field(description="Those of `tone` and `iv` alone: early clients refuse any other.")


class Refusal(BaseModel):
    detail: str
