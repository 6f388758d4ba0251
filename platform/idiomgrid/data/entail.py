"""Reads FLUTE and V-FLUTE, as released."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar, get_args

from idiomgrid.data.checks import Pictures, check_filled, with_content_ids
from idiomgrid.data.languages import language_code
from idiomgrid.data.problems import Problems
from idiomgrid.data.records import Claim, Dataset, Label, SplitName
from idiomgrid.data.selection import Placed, select, split_rows
from idiomgrid.data.sheets import table_files
from idiomgrid.data.splits import SPLIT_SPELLINGS, linked_groups, parse_split
from idiomgrid.data.tables import Row, read_table
from idiomgrid.data.text import check_intact, keyword, match_key
from idiomgrid.errors import InputError
from idiomgrid.spec.data import Data

REQUIRED = ("claim", "label", "explanation")
OPTIONAL = ("id", "premise", "image", "idiom", "phenomenon", "language", "split")
ALIASES = {"claim": ("hypothesis",), "image": ("path",), "phenomenon": ("type",)}
Word = TypeVar("Word", bound=str)
_LABELS: dict[str, Label] = {label: label for label in get_args(Label)}
_FLUTE_PHENOMENA = {"idiom", "metaphor", "sarcasm", "simile"}


def read_claims(path: Path, settings: Data, *, decode_pictures: bool) -> Dataset[Claim]:
    """Checked and split claims, from one table or from all the tables in a folder."""
    files, problems = table_files(path), Problems()
    pictures = Pictures(files[0].parent, problems)
    found: list[tuple[Row, Claim]] = []
    for file in files:
        with problems.at():
            rows = read_table(
                file, required=REQUIRED, optional=OPTIONAL, aliases=ALIASES, columns=settings.columns, problems=problems
            )
            if rows and not {"premise", "image"} & rows[0].positions.keys():
                raise InputError(f"{file}: needs a column 'premise', or a column 'path' that names picture files")
            found += [(row, _claim(file, row, pictures.add(row), problems)) for row in rows]
    unsplit = [row for row, claim in found if claim.split is None]
    if 0 < len(unsplit) < len(found):
        advice = "put train, validation or test in each file's name, or in a split column"
        problems.add(unsplit[0].where, f"{len(unsplit)} rows from here on have no split, while others do; {advice}")
    if decode_pictures:
        pictures.decode()
    problems.check()

    warnings = []
    # The released FLUTE has a few of these.
    if unexplained := [row.where for row, claim in found if not claim.explanation]:
        if len(unexplained) == len(found):
            raise InputError(f"{path}: no row has an explanation")
        warnings.append(f"{len(unexplained)} rows have no explanation and are left out (the first is {unexplained[0]})")
    claims = _with_unique_ids([claim for _, claim in found if claim.explanation])
    records = select(_split(claims, settings, warnings), settings, warnings)
    return Dataset(records, {claim.image: pictures.files[claim.image] for claim in records if claim.image}, warnings)


def _claim(file: Path, row: Row, image: str | None, problems: Problems) -> Claim:
    """The row's record. A cell with a mistake is noted and passed over, so that the other cells are checked too."""
    cells = {name: text.replace("\n", " ") for name, text in row.cells.items()}
    check_filled(row, ["claim", "label", *([] if cells["image"] else ["premise"])], problems)
    label = _LABELS.get(keyword(cells["label"]))
    if cells["label"] and label is None:
        problems.add(row.where, f"unknown label {cells['label']!r}; choose from {', '.join(_LABELS)}")
    words = set(re.findall("[a-z]+", file.stem.lower()))
    language, split = "en", _only({SPLIT_SPELLINGS[word] for word in words if word in SPLIT_SPELLINGS})
    with problems.at(row.where):
        language = language_code(cells["language"] or language)
    with problems.at(row.where):
        split = parse_split(cells["split"]) if cells["split"] else split
    with problems.at(row.where):
        # Sarcasm and memes use runs of question marks in earnest, so only text without a letter left counts as lost.
        for name in ("claim", "premise", "explanation"):
            if not any(map(str.isalpha, cells[name])):
                check_intact(cells[name])
    return Claim(
        id=cells["id"],
        language=language,
        split=split,
        claim=cells["claim"],
        label=label or "entailment",
        explanation=cells["explanation"],
        premise=cells["premise"] or None,
        image=image,
        idiom=cells["idiom"] or None,
        phenomenon=cells["phenomenon"].lower() or ("idiom" if cells["idiom"] else _only(words & _FLUTE_PHENOMENA)),
    )


def _only(words: set[Word]) -> Word | None:
    return min(words) if len(words) == 1 else None


def _with_unique_ids(claims: Sequence[Claim]) -> Sequence[Claim]:
    """FLUTE's own ids repeat, so it gets ids made from content. V-FLUTE keeps its own."""
    if len({claim.id for claim in claims} - {""}) == len(claims):
        return claims
    return with_content_ids(claims, [f"{claim.claim} | {claim.premise} | {claim.image}" for claim in claims])


def _links(claim: Claim) -> list[str]:
    """A pair shares its claim, its premise or its picture."""
    sentences = [f"text {match_key(text)}" for text in (claim.claim, claim.premise) if text]
    idiom = [f"idiom {match_key(claim.idiom)}"] if claim.idiom else []
    return sentences + idiom + ([f"image {claim.image}"] if claim.image else [])


def _split(claims: Sequence[Claim], settings: Data, warnings: list[str]) -> list[Placed[Claim]]:
    """Official validation and test rows stay as they are. A split that the files lack comes out of the train rows."""
    groups = linked_groups([_links(claim) for claim in claims])
    rows = [
        Placed(claim, group, f"{claim.language} {claim.phenomenon}", claim.split)
        for claim, group in zip(claims, groups, strict=True)
    ]
    splits_of = defaultdict(set)
    for row in rows:
        splits_of[row.group].add(row.split)
    if leaked := sum(row.split == "test" and "train" in splits_of[row.group] for row in rows):
        warnings.append(
            f"{leaked} test rows are linked to train rows by a sentence, idiom or picture, in the files' own split"
        )
    given = {row.split for row in rows}
    held_back: tuple[SplitName, ...] = ("test", "validation")
    lacking = [name for name in held_back if name not in given and getattr(settings.split, name)]
    if "train" in given and lacking:
        warnings.append(f"the files have no {' or '.join(lacking)} rows, so these are a seeded share of the train rows")
    pool = [row for row in rows if row.split in (None, "train")]
    divided = iter(split_rows(pool, ["train", *lacking], settings) if pool else [])
    return [next(divided) if row.split in (None, "train") else row for row in rows]
