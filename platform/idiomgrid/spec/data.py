"""Settings of a benchmark's data."""

import re
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from idiomgrid.spec.base import UNHASHED, Settings

_SCHEME = r"^[a-z][a-z0-9]+://"
Uri = Annotated[str, Field(pattern=_SCHEME, strict=True)]


def data_location(text: Path | str, folder: Path | None = None) -> Path | str:
    """A URI as it is, as `Path` would join its slashes, or else a path from `folder` or the working directory."""
    if isinstance(text, str) and re.match(_SCHEME, text):
        return text
    return (folder or Path.cwd()) / Path(str(text).replace("\\", "/")).expanduser()


class Split(Settings):
    """Shares for a data set that has no split of its own."""

    train: float = Field(default=0.7, ge=0)
    validation: float = Field(default=0.2, ge=0)
    test: float = Field(default=0.1, ge=0)
    seed: int = 0


class Data(Settings):
    path: Annotated[Uri | Path | None, UNHASHED, Field(union_mode="left_to_right")] = None
    """A file or a folder. One in a bucket stays a string."""
    source: str | None = None
    """A public test set, such as `fig-qa`, read in its authors' layout. Without `path` it is downloaded."""
    columns: dict[str, str] = Field(default_factory=dict)
    """Our column name to the name in the user's file."""
    language: str | None = None
    """The language of rows that name none."""
    sheets: tuple[str, ...] | None = None
    """Read these sheets of a workbook, as one table."""
    first_option: Literal[0, 1] | None = None
    """In the choice task, the number by which `answer` names the first option."""
    answers_are_gold: bool = False
    """Take the orders in an AdMIRe file as gold, though the file looks like a system's submission."""
    split: Split = Split()
    cross_validation: int | None = Field(default=None, ge=2)
    """Test every row once, in this many folds."""
    languages: tuple[str, ...] | None = None
    """Keep only these languages."""
    held_out_language: str | None = None
    """Test on all of this language, and train and validate on the others."""
    limit: int | None = Field(default=None, gt=0)
    """Keep a seeded sample of about this many rows."""
