"""Settings of a benchmark's data."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from idiomgrid.spec.base import UNHASHED, Settings


class Split(Settings):
    """Shares for a data set that has no split of its own."""

    train: float = Field(default=0.7, ge=0)
    validation: float = Field(default=0.2, ge=0)
    test: float = Field(default=0.1, ge=0)
    seed: int = 0


class Data(Settings):
    path: Annotated[Path | None, UNHASHED] = None
    columns: dict[str, str] = Field(default_factory=dict)
    """Our column name to the name in the user's file."""
    language: str | None = None
    """The language of rows that name none."""
    sheets: tuple[str, ...] | None = None
    """Read these sheets of a workbook, as one table."""
    split: Split = Split()
    cross_validation: int | None = Field(default=None, ge=2)
    """Test every row once, in this many folds."""
    languages: tuple[str, ...] | None = None
    """Keep only these languages."""
    held_out_language: str | None = None
    """Test on all of this language, and train and validate on the others."""
    limit: int | None = Field(default=None, gt=0)
    """Keep a seeded sample of about this many rows."""
