"""Settings of a benchmark's data."""

import re
from pathlib import Path, PureWindowsPath
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from idiomgrid.spec.base import UNHASHED, Settings

_SCHEME = r"^[a-z][a-z0-9]+://"
Uri = Annotated[str, Field(pattern=_SCHEME, strict=True)]


def data_location(text: Path | str, folder: Path | None = None) -> Path | str:
    """A URI as it is, as `Path` would join its slashes, or else a path from `folder` or the working directory."""
    if isinstance(text, str) and re.match(_SCHEME, text):
        return text
    return (folder or Path.cwd()) / Path(str(text).replace("\\", "/")).expanduser()


class Split(Settings):
    train: float = Field(default=0.7, ge=0)
    """The share of rows to train on."""
    validation: float = Field(default=0.2, ge=0)
    """The share on which settings and checkpoints are chosen."""
    test: float = Field(default=0.1, ge=0)
    """The share that is scored."""
    seed: int = 0
    """Seeds the split, the folds and the sample."""


class About(Settings):
    title: str | None = None
    """The set's name in tables and headings."""
    asks: str | None = None
    """What an item asks, in a sentence."""
    makers: str | None = None
    """Whom to credit."""
    citation: str | None = None
    """What `report --paper` cites for it: a BibTeX entry, a key of the shipped `references.bib`, or plain text."""
    licence: str | None = None
    """Its terms of use."""
    group: str | None = None
    """An overview takes the mean over the sets of a group."""
    scored_split: str | None = None
    """The authors' name for the rows that are the test split here, such as `dev`."""
    our_protocol: str | None = None
    """Where the protocol is not the authors' own: what we do, in a sentence."""


def _inside(name: str) -> str:
    if PureWindowsPath(name).anchor or ".." in PureWindowsPath(name).parts:
        raise ValueError("must be a relative path, without ..")
    return name


def _without_password(url: str) -> str:
    if not re.fullmatch("https?://[^/@?]+(/[^?]*)?", url):
        raise ValueError("must be an http or https address, without a password or a query, as stores record it")
    return url


class PublishedFile(Settings):
    name: Annotated[str, AfterValidator(_inside)]
    """Its path under `data.url`."""
    sha256: str = Field(pattern="^[0-9a-f]{64}$")
    """A download is used only if it has this checksum."""
    split: Literal["train", "validation", "test"] | None = None
    """The split of its rows. A copy may lack the train files."""
    language: str | None = None
    """The language of its rows. The file is not needed where `data.languages` leaves that out."""
    subset: str | None = None
    """The subset of its rows. The file is not needed where `data.subset` names another."""


class Data(Settings):
    """A benchmark's `data`: where the records are, how they are read, and how they are split."""

    path: Annotated[Uri | Path | None, UNHASHED, Field(union_mode="left_to_right")] = None
    """A file, a folder, a pattern, `hf://datasets/ORG/NAME` or a bucket's URI. For a published set: a copy to use in
    place of a download."""
    config: str | None = None
    """A Hub data set's configuration. Default: the one that its card makes the default."""
    splits: dict[Literal["train", "validation", "test"], str] | None = Field(default=None, min_length=1)
    """Our split to a Hub data set's name for it. Its other splits are left out. Default: all, by their names."""
    source: str | None = None
    """A benchmark, such as `fig-qa`, whose data is used."""
    train: "Data | None" = None
    """A path or a benchmark's name. Models learn from its train rows in place of this set's."""
    name: Annotated[str, AfterValidator(_inside)] | None = None
    """A published set's folder among the downloads. Default: the name of the file that lists its files."""
    about: About = About()
    """What reports say of the set."""
    url: Annotated[str, AfterValidator(_without_password)] | None = None
    """Where a published set's files are downloaded from, at a fixed revision."""
    files: tuple[PublishedFile, ...] = ()
    """A published set's tables."""
    checksums: Path | None = None
    """A list of the pictures to download with them, as `sha256sum` writes it."""
    reader: Path | None = None
    """A Python file whose `read(files)` yields the rows, for a layout that `columns` cannot describe."""
    columns: dict[str, str | tuple[str, ...] | None] = Field(default_factory=dict)
    """Our column's name to the file's heading, to a dotted path into nested data, or to null if the file has no such
    column. In the choice task, `options` and `image` may list several."""
    ignore: tuple[str, ...] | None = None
    """The headings of columns to leave out, such as pictures that no model is to be shown."""
    language: str | None = None
    """The language of rows that name none."""
    sheets: tuple[str, ...] | None = None
    """Read these sheets of a workbook, as one table."""
    first_option: Literal[0, 1] | None = None
    """In the choice task, the number by which `answer` names the first option."""
    without_pictures: bool = False
    """In the literal trap, ask the same questions without the corpus's pictures."""
    answers_are_gold: bool = False
    """In a task of ranking, take a file's orders as gold, though the file looks like a system's submission."""
    split: Split = Split()
    """Shares for the splits that the data does not give itself."""
    split_version: Literal[1, 2, 3] | None = None
    """1 splits and samples as idiomgrid 0.1 did, and 2 as 0.2 did, which knew a picture by its path. Default: 3, unless
    the store holds this data only as an earlier one made it."""
    cross_validation: int | None = Field(default=None, ge=2)
    """Test every row once, in this many folds."""
    languages: tuple[str, ...] | None = None
    """Keep only these languages."""
    subset: str | None = None
    """Keep only the rows that have this in a column `subset`."""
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
