"""What the service and its callers share: the limits, and the envelopes of items and results."""

from typing import Generic, TypeVar

from pydantic import BaseModel, Field

MAX_BODY_BYTES = 16 * 2**20
MAX_ITEMS = 128
MAX_PENDING_ITEMS = 512

T = TypeVar("T")


class Items(BaseModel, Generic[T], extra="forbid"):
    items: list[T] = Field(max_length=MAX_ITEMS)


class Verdicts(BaseModel, Generic[T]):
    results: list[T]
    signature: str = Field(description="The judge that gave these verdicts.")


class Hosted(BaseModel):
    judges: dict[str, str] = Field(description="Each judge's signature.")


class Refusal(BaseModel):
    detail: str
