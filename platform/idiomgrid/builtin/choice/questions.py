"""Reads multiple-choice questions from a user's own table."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import Field

from idiomgrid import Data, Dataset, InputError, Layout, Record, TableReader, TableRow, digest
from idiomgrid.builtin.choice.answers import LETTERS, Written, named_options
from idiomgrid.builtin.choice.references import movable_options
from idiomgrid.text import canonical, clean, keyword, match_key

OPTION_COLUMNS = [f"option{number}" for number in range(1, len(LETTERS) + 1)]
_MORE_IMAGE_COLUMNS = [f"image{number}" for number in range(2, 10)]


class Question(Record):
    context: str
    options: tuple[str, ...]
    answer: int
    """The index of the right option."""
    pair: str | None = None
    """The same for twin items, which differ in their context and so in their answer."""
    idiom: str | None = None
    image: str | None = None
    more_images: tuple[str, ...] | None = None
    """The question's pictures after the first."""
    option_images: tuple[str, ...] | None = None
    """Where the options are pictures: one for each. `options` then holds labels that no model may be shown."""
    option_kinds: tuple[str, ...] | None = Field(default=None, title="kinds of options")
    """What each option is, such as `literal`. Reports give each kind's share of the picks."""

    @property
    def images(self) -> tuple[str, ...]:
        """The question's own pictures, in order."""
        return (self.image, *(self.more_images or ())) if self.image else ()

    @property
    def picture_names(self) -> tuple[str, ...]:
        return (*self.images, *(self.option_images or ()))

    @property
    def report_fields(self) -> dict[str, Any]:
        return {"pictures": self.images, "option_pictures": self.option_images} if self.option_images else {}

    @property
    def wording(self) -> str:
        return "" if self.image else self.context

    @property
    def movable_options(self) -> int:
        """How many of the first options may change places. The others refer to these, as "All of the above" does."""
        return movable_options(tuple(self.options))

    @property
    def sample_key(self) -> str:
        return f"pair {self.language} {self.pair}" if self.pair else self.id

    @property
    def text(self) -> str:
        """The figurative words."""
        return self.context

    @property
    def description(self) -> str:
        """What a model is trained to write."""
        return self.options[self.answer]

    @property
    def references(self) -> tuple[str, ...]:
        return (self.description,)

    @property
    def has_twin_answer(self) -> bool:
        """Another option reads the same as the right one, so that choosing it is a tie."""
        return [canonical(option) for option in self.options].count(canonical(self.description)) > 1

    @property
    def identity(self) -> str:
        return " | ".join([self.language, self.context, *self.options, self.image or "", *self.images[1:]])

    @property
    def links(self) -> tuple[str, ...]:
        """One question may be asked of many pictures, so a picture takes the context's place."""
        shown = [f"image {name}" for name in self.images] or self.word_links(self.context)
        idioms = self.word_links(self.idiom) if self.idiom else ()
        pair = [f"pair {self.language} {self.pair}"] if self.pair else []
        return (*shown, *(f"idiom {key}" for key in idioms), *pair)


def _options(row: TableRow) -> list[str]:
    options = [row.cells[name] for name in OPTION_COLUMNS]
    if row.cells["options"]:
        listed = row.listed("options")
        if any(options):
            raise InputError("has both a list of options and columns of them; keep one")
        if listed is None or any(isinstance(entry, list | dict) for entry in listed):
            raise InputError(f'options is {row.cells["options"][:60]!r}; write a list of texts, as ["one", "two"]')
        options = ["" if entry is None else clean(str(entry)) for entry in listed]
    while options and not options[-1]:
        options.pop()
    count = sum(map(bool, options))
    if count < 2:
        raise InputError(f"has {count} option{'s' * (count != 1)}; a choice needs at least two")
    if "" in options:
        raise InputError(f"option{options.index('') + 1} is empty, but a later one is not; close the gap")
    if len(options) > len(LETTERS):
        raise InputError(f"has {len(options)} options, more than the limit of {len(LETTERS)}")
    pictures = list(filter(row.is_picture, options))
    if 0 < len(pictures) < len(options):
        raise InputError(f"the option {pictures[0]!r} is a picture's path, but others are texts; use one kind")
    return options


def _answer(row: TableRow, options: Sequence[str]) -> str:
    """Some sets put every answer in a list, as a few of their questions have several."""
    cell = row.cells["answer"]
    if cell in options or row.listed("answer") is None:
        return cell
    answers = row.texts("answer")
    if not answers:
        raise InputError("answer is empty")
    if len(set(answers)) > 1:
        raise InputError(f"has several answers, {cell[:60]}, but a choice is scored on one; keep one, or drop the row")
    return answers[0]


def _kinds(row: TableRow, count: int) -> list[str] | None:
    kinds = [keyword(kind) for kind in row.texts("option_kinds")]
    if kinds and len(kinds) != count:
        raise InputError(f'option_kinds has {len(kinds)} kinds for {count} options; write a list, as ["a", "literal"]')
    return kinds or None


def _headings(row: TableRow) -> dict[str, str]:
    """The file's own heading for each of our columns that it has."""
    return {name: clean(row.header[position]) for name, position in row.positions.items()}


def _fields(row: TableRow) -> dict[str, Any]:
    """The answer is read later, since how one is meant shows in all of them together."""
    if not (row.cells["context"] or row.cells["image"]):
        raise InputError("context is empty")
    more_images = row.texts("image")[1:] + [name for column in _MORE_IMAGE_COLUMNS for name in row.texts(column)]
    if more_images and not row.cells["image"]:
        raise InputError("image is empty, but a later picture is not; close the gap")
    options = _options(row)
    _answer(row, options)
    pictured = row.is_picture(options[0])
    # A prompt may show options that are texts, and may call a column what the file calls it.
    shown = [] if pictured else OPTION_COLUMNS
    renamed = {
        heading: row.cells[name]
        for name, heading in _headings(row).items()
        if heading != name and name in ("context", "idiom", *shown)
    }
    return {
        "context": row.cells["context"],
        "options": options,
        "answer": 0,
        "pair": row.text("pair") or None,
        "idiom": row.text("idiom") or None,
        "more_images": more_images or None,
        "option_images": options if pictured else None,
        "option_kinds": _kinds(row, len(options)),
        "columns": renamed | dict(zip(shown, options, strict=False)),
    }


LAYOUT = Layout(
    Question,
    required=["context", "answer"],
    optional=["options", *OPTION_COLUMNS, "option_kinds", "pair", "idiom", "image", *_MORE_IMAGE_COLUMNS],
    aliases={
        "answer": ["label", "labels"],
        "options": ["choices"],
        "pair": ["qid"],
        "image": ["images", "image1"],
        **{
            # "Option S" would be the column of lists.
            name: [f"choice{number}", f"ending{number}", *{f"option {LETTERS[number - 1]}"} - {"option S"}]
            for number, name in enumerate(OPTION_COLUMNS, 1)
        },
    },
    parse=_fields,
    language="en",
    may_be_empty=["context"],
    answers=["answer"],
    pictures=["more_images", "option_images"],
    unless_pictured=["context"],
    pictures_identify=True,
)


def read_questions(path: Path, settings: Data, *, decode_pictures: bool) -> Dataset[Question]:
    """Checked and split questions, from one table or from all the tables in a folder."""
    settings = _with_one_heading_each(settings)
    table = TableReader(path, settings, LAYOUT, decode_pictures=decode_pictures)
    for row in {row.file: row for row in table.rows}.values():
        _check_columns(row)
    table.take_splits_from_names()
    written = []
    for row, question in table.parsed:
        names = OPTION_COLUMNS[: len(question.options)]
        headings = _headings(row)
        text = _answer(row, question.options)
        written.append(Written(row.where, text, question.options, [headings.get(name, name) for name in names]))
    answers = named_options(written, settings.first_option, table.problems)
    table.problems.check()
    questions = []
    pairs = _pair_names(table, settings.split_version)
    for (_, question), answer, pair in zip(table.parsed, answers, pairs, strict=True):
        changes: dict[str, Any] = {"answer": answer, "pair": pair}
        if question.option_images:
            changes["options"] = tuple(f"picture {digest(name)[:8]}" for name in question.option_images)
        questions.append(question.model_copy(update=changes))
    table.warnings += _oddities([(question, row) for question, (row, _) in zip(questions, table.parsed, strict=True)])
    dataset = table.dataset(questions)
    return dataset if pairs == _pair_names(table, 2) else replace(dataset, differs_from_version_2=True)


def _with_one_heading_each(settings: Data) -> Data:
    """`data.columns` may list the headings of the options, and of a question's pictures."""
    columns = dict(settings.columns)
    for name, numbered in (("options", OPTION_COLUMNS), ("image", ["image", *_MORE_IMAGE_COLUMNS])):
        listed = columns.get(name)
        if isinstance(listed, tuple):
            if len(listed) > len(numbered):
                raise InputError(f"data.columns.{name}: lists more than the limit of {len(numbered)} headings")
            del columns[name]
            columns.update(zip(numbered, listed, strict=False))
    return settings.model_copy(update={"columns": columns})


def _pair_names(table: TableReader[Question], split_version: int | None) -> list[str | None]:
    """Each table may number its pairs afresh, so its name is put before them. Its shards are one table."""
    pairs = [question.pair for _, question in table.parsed]
    if split_version in (1, 2):
        names = [row.file.stem for row, _ in table.parsed]
        are_apart = len(table.files) > 1
    else:
        names = [table.name_of(row.file) for row, _ in table.parsed]
        placed = {(name, pair) for name, pair in zip(names, pairs, strict=True) if pair}
        # A set whose splits do not reuse a number is read as it would be from one file.
        is_numbered_through = len(placed) == len({pair for _, pair in placed})
        has_own_splits = any(map(table.split_of, table.files))
        are_apart = len(set(names)) > 1 and not (has_own_splits and is_numbered_through)
    return [f"{name} {pair}" if pair and are_apart else pair for name, pair in zip(names, pairs, strict=True)]


def _check_columns(row: TableRow) -> None:
    if not {"options", *OPTION_COLUMNS} & row.positions.keys():
        raise InputError(
            f"{row.file}: needs the columns option1, option2, …, or a list in a column 'options'; "
            "--set data.columns.option1=HEADING gives another heading"
        )
    lost = [name for name in row.other_cells() if re.fullmatch("(option|choice|ending)[0-9]+", match_key(name))]
    if lost:
        raise InputError(
            f"{row.file}: the column {lost[0]!r} would be left out, as options are option1 to {OPTION_COLUMNS[-1]}; "
            "rename the columns, or map them with data.columns"
        )


def _oddities(questions: Sequence[tuple[Question, TableRow]]) -> Iterator[str]:
    """Warnings about rows that are kept, and may be scored."""
    rows = [(question, row.where) for question, row in questions if question.split != "train"]
    twins = [place for one, place in rows if len(set(map(canonical, one.options))) < len(one.options)]
    if twins:
        yield (
            f"{len(twins)} rows have identical options (the first is {twins[0]}); "
            "where one of them is the answer, that is a tie, and counts as wrong"
        )
    first: dict[tuple[str | None, str], int] = {}
    repeated = [place for at, (one, place) in enumerate(rows) if first.setdefault((one.split, one.identity), at) != at]
    if repeated:
        yield (
            f"{len(repeated)} rows repeat another's context and options (the first is {repeated[0]}); "
            "each counts, and they are resampled together"
        )
