"""Settings of a benchmark's data."""

import re
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from idiomgrid.spec.base import UNHASHED, Settings

_SCHEME = r"^[a-z][a-z0-9]+://"
Uri = Annotated[str, Field(pattern=_SCHEME, strict=True)]


def data_location(text: Path | str, folder: Path | None = None) -> Path | str:
    """A URI as it is, as `Path` would join its slashes, or else a path from `folder` or the working directory."""
    if isinstance(text, str) and re.match(_SCHEME, text):
        return text
    return (folder or Path.cwd()) / Path(str(text).replace("\\", "/")).expanduser()


class Split(Settings):
    """Shares for the splits that the data does not give itself."""

    train: float = Field(default=0.7, ge=0)
    validation: float = Field(default=0.2, ge=0)
    test: float = Field(default=0.1, ge=0)
    seed: int = 0
    """Also seeds folds and samples."""


class About(Settings):
    """What reports say of a test set."""

    title: str | None = None
    asks: str | None = None
    """What an item asks, in a sentence."""
    makers: str | None = None
    licence: str | None = None
    group: str | None = None
    """An overview takes the mean over the sets of a group."""
    scored_split: str | None = None
    """The authors' name for the rows that are the test split here, such as `dev`."""
    our_protocol: str | None = None
    """Where the protocol is not the authors' own: what we do, in a sentence."""


class PublishedFile(Settings):
    name: str
    """Its path under `data.url`."""
    sha256: str = Field(pattern="^[0-9a-f]{64}$")
    split: Literal["train", "validation", "test"] | None = None
    """The split of its rows. A copy may lack the train files."""
    language: str | None = None
    """The language of its rows. The file is not needed where `data.languages` leaves that out."""


class Data(Settings):
    path: Annotated[Uri | Path | None, UNHASHED, Field(union_mode="left_to_right")] = None
    """A file, a folder or a bucket's URI. For a published set: a copy to use in place of a download."""
    source: str | None = None
    """A benchmark, such as `fig-qa`, whose data is used."""
    train: "Data | None" = None
    """A path or a benchmark's name. Models learn from its train rows in place of this set's."""
    name: str | None = None
    """A published set's folder among the downloads. Default: the name of the file that lists its files."""
    about: About = About()
    url: Uri | None = None
    """Where a published set's files are downloaded from, at a fixed revision."""
    files: tuple[PublishedFile, ...] = ()
    """A published set's tables."""
    reader: Path | None = None
    """A Python file whose `read(files)` yields the rows, for a layout that `columns` cannot describe."""
    columns: dict[str, str | tuple[str, ...]] = Field(default_factory=dict)
    """Our column's name to the file's heading, or to a dotted path into nested data. `options` may list several."""
    language: str | None = None
    """The language of rows that name none."""
    sheets: tuple[str, ...] | None = None
    """Read these sheets of a workbook, as one table."""
    first_option: Literal[0, 1] | None = None
    """In the choice task, the number by which `answer` names the first option."""
    answers_are_gold: bool = False
    """Take the orders in an AdMIRe file as gold, though the file looks like a system's submission."""
    split: Split = Split()
    split_version: Literal[1, 2] | None = None
    """1 splits and samples as idiomgrid 0.2 did. Default: 2, unless the store holds this data only as 1 made it."""
    cross_validation: int | None = Field(default=None, ge=2)
    """Test every row once, in this many folds."""
    languages: tuple[str, ...] | None = None
    """Keep only these languages."""
    held_out_language: str | None = None
    """Test on all of this language, and train and validate on the others."""
    limit: int | None = Field(default=None, gt=0)
    """Keep a seeded sample of this many rows: in all or, of a published set, in each split."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.url and not self.files:
            raise ValueError("url needs files, with the name and sha256 of each")
        if self.train and self.cross_validation:
            raise ValueError("train and cross_validation each choose the train rows; set only one")
        return self
