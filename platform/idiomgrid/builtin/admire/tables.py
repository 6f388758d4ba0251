"""One AdMIRe table: what its name says of its rows, its items, and their pictures."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

from idiomgrid import InputError, TableRow, Tables
from idiomgrid.builtin.admire.records import CANDIDATES, Candidate, RankingItem, repeated
from idiomgrid.builtin.admire.settings import Part
from idiomgrid.text import language_code

NAMES = tuple(f"image{number}_name" for number in range(1, CANDIDATES + 1))
CAPTIONS = tuple(f"image{number}_caption" for number in range(1, CANDIDATES + 1))
PICTURES = tuple(f"image{number}" for number in range(1, CANDIDATES + 1))
"""Optional columns that hold the pictures themselves. So may one list, `images`."""
INPUTS = ("compound", "sentence", *NAMES, *CAPTIONS)
LABELS = ("sentence_type", "expected_order")
GUESSES = (
    "looks like a system's submission, so its orders are not gold; if they are, add --set data.answers_are_gold=true"
)
_SPLITS: dict[Part, Literal["train", "validation", "test"]] = {"train": "train", "dev": "validation", "test": "test"}
_EXTENDED = {"en": "xe", "pt": "xp"}
_REGIONAL = {"brazil": "pt-BR", "brazilian": "pt-BR", "portugal": "pt-PT", "ecuador": "es-EC"}


def submission_name(language: str, part: Part) -> str:
    """A file's name inside a zip that is ready to submit."""
    code = {"extended": _EXTENDED.get(language), "admire2": language.upper()}.get(part, language)
    return f"submission_{code}.tsv"


def name_words(file: Path) -> list[str]:
    return re.findall(r"[^\W_]+", file.stem.lower())


def identify(file: Path, rows: Sequence[TableRow], language: str | None = None) -> tuple[str, Part]:
    """The rows' language and part. A file that shows neither is AdMIRe 1's test set, in `language` or English."""
    words = name_words(file)
    extended = [code for code, word in _EXTENDED.items() if word in words]
    if extended:
        return extended[0], "extended"
    named = _named_language(words[1:]) if words[:1] == ["submission"] and words[1:] else None
    if named and named not in _EXTENDED:
        return named, "admire2"
    # The English and the Portuguese splits are released under the same names.
    folders = [folder.lower() for folder in file.absolute().parts[-3:-1]]
    if any("image1_caption_pt" in row.positions for row in rows[:1]) or {"pt", "portuguese"} & {*words, *folders}:
        language = "pt"
    return language_code(language or "en", "data.language"), next((part for part in _SPLITS if part in words), "test")


def _named_language(words: Sequence[str]) -> str | None:
    for spelling in ("-".join(words[:2]), words[0]):
        with suppress(InputError):
            code = next((code for region, code in _REGIONAL.items() if region in words), "") or language_code(spelling)
            # Many plain words, such as `dev` and `blind`, name a rare language. Those have longer codes.
            if re.fullmatch(r"[a-z]{2}(-[A-Z]{2})?", code):
                return code
    return None


class AdmireTable:
    """One file's rows. Without `labels`, whatever its label columns hold has no effect."""

    def __init__(self, file: Path, tables: Tables, required: Sequence[str] = INPUTS, *, labels: bool = True) -> None:
        self.file, self._tables, self._problems = file, tables, tables.problems
        known = (*INPUTS, *LABELS, *PICTURES, "images", "image1_caption_pt")
        self.rows = tables.read(
            file,
            required=required,
            optional=[name for name in known if name not in required],
            answers=[name for name in required if name in LABELS],
            unread=() if labels else LABELS,
        )
        self.language, self.part = identify(file, self.rows, tables.settings.language)
        for part, split in _SPLITS.items():
            if split == tables.split_of(file):
                self.part = part

    @property
    def holds_guesses(self) -> bool:
        """Whether the orders look like a system's. Gold says in which sense a compound is used; `rank` never does."""
        words, columns = name_words(self.file), self.rows[0].positions
        like_ranks = "sentence_type" in columns or ("image1_caption" in columns and words[:2] != ["subtask", "a"])
        guessed = "submission" in words or (like_ranks and not any(row.cells["sentence_type"] for row in self.rows))
        return guessed and not self._tables.settings.answers_are_gold

    def items(self, *, labels: bool = False, rows_before: int = 0) -> list[RankingItem]:
        """A compound can repeat, sentence and all, so a row's identity is its position, counted through all shards."""
        items = []
        for number, row in enumerate(self.rows, start=rows_before + 1):
            with self._problems.at(row.where):
                row.check_filled(INPUTS)
            prose = row.cells
            with self._problems.at(row.where):
                # The released captions spell a line break as a backslash and an n.
                prose = {name: " ".join(row.text(name).replace("\\n", " ").split()) for name in INPUTS}
                row.check_intact("compound")
                row.check_intact("sentence")
            for name in repeated([prose[column] for column in NAMES]):
                self._problems.add(row.where, f"picture {name!r} is among the candidates twice")
            pairs = zip(NAMES, CAPTIONS, strict=True)
            item = RankingItem(
                id=f"{self.language}-{self.part}-{number}",
                language=self.language,
                split=_SPLITS.get(self.part, "test"),
                columns=row.other_cells(),
                part=self.part,
                compound=prose["compound"],
                sentence=prose["sentence"],
                candidates=tuple(Candidate(name=prose[name], caption=prose[caption]) for name, caption in pairs),
            )
            items.append(item.labelled(row, self._problems) if labels else item)
        return items

    def with_pictures(
        self, items: list[RankingItem], files: dict[str, Path], *, decode: bool = True, required: bool = False
    ) -> list[RankingItem]:
        """Adds the pictures to `files`. A table has all of them or, for rankers that read captions, none."""
        found, uses, mistakes, pictured = {}, [], [], []
        for row, item in zip(self.rows, items, strict=True):
            candidates = {f"{item.id}/{one.name}": one for one in item.candidates}
            for key, candidate in candidates.items():
                try:
                    found[key] = self._locate(row, item, candidate.name)
                    uses.append((row.where, found[key]))
                except InputError as error:
                    mistakes.append((row.where, str(error)))
            named = tuple(one.model_copy(update={"picture": key}) for key, one in candidates.items())
            pictured.append(item.model_copy(update={"candidates": named}))
        self._tables.check_pictures(self.rows, uses, decode=decode)
        if not (found or required):
            return items
        for mistake in mistakes:
            self._problems.add(*mistake)
        files |= found
        return pictured

    def _locate(self, row: TableRow, item: RankingItem, name: str) -> Path:
        """A picture is in its own column, or else lies in the compound's folder beside the table."""
        names = [" ".join(row.cells[column].split()) for column in NAMES]
        pictures = row.texts("images") or [row.cells[column] for column in PICTURES]
        written = dict(zip(names, pictures, strict=False)).get(name, "")
        if row.is_picture(written):
            return self._tables.picture(row, written)
        for folder in (item.compound, item.phrase):
            with suppress(InputError):
                return self._tables.picture(row, f"{folder}/{name}")
        return self._tables.picture(row, item.compound.replace("'", "_") + f"/{name}")
