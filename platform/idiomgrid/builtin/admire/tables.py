"""One AdMIRe table: what its name says of its rows, its items, and their pictures."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from idiomgrid.builtin.admire.records import CANDIDATES, Candidate, RankingItem, repeated
from idiomgrid.builtin.admire.settings import Part
from idiomgrid.data.checks import broken_by_row, check_filled, find_picture
from idiomgrid.data.columns import check_pictures_are_used
from idiomgrid.data.embedded import is_picture
from idiomgrid.data.folders import TableFile
from idiomgrid.data.languages import language_code
from idiomgrid.data.pictures import locate_picture
from idiomgrid.data.problems import Problems
from idiomgrid.data.records import SplitName
from idiomgrid.data.tables import TableRow, read_table
from idiomgrid.data.text import check_intact
from idiomgrid.errors import InputError
from idiomgrid.spec.data import Data

NAMES = tuple(f"image{number}_name" for number in range(1, CANDIDATES + 1))
CAPTIONS = tuple(f"image{number}_caption" for number in range(1, CANDIDATES + 1))
PICTURES = tuple(f"image{number}" for number in range(1, CANDIDATES + 1))
"""Optional columns that hold the pictures themselves. So may one list, `images`."""
INPUTS = ("compound", "sentence", *NAMES, *CAPTIONS)
LABELS = ("sentence_type", "expected_order")
GUESSES = (
    "looks like a system's submission, so its orders are not gold; if they are, add --set data.answers_are_gold=true"
)
_SPLITS: dict[Part, SplitName] = {"train": "train", "dev": "validation", "test": "test"}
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
    if extended := [code for code, word in _EXTENDED.items() if word in words]:
        return extended[0], "extended"
    if words[:1] == ["submission"] and words[1:] and (named := _named_language(words[1:])) not in (None, *_EXTENDED):
        return str(named), "admire2"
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
    def __init__(
        self,
        file: Path | TableFile,
        settings: Data,
        problems: Problems,
        required: Sequence[str] = INPUTS,
        *,
        labels: bool = True,
    ) -> None:
        """Without `labels`, whatever the label columns hold has no effect."""
        self.source = file if isinstance(file, TableFile) else TableFile(file)
        self.file, self._settings, self._problems = self.source.path, settings, problems
        known = (*INPUTS, *LABELS, *PICTURES, "images", "image1_caption_pt")
        self.rows = read_table(
            self.file,
            required=required,
            optional=[name for name in known if name not in required],
            columns=settings.columns,
            sheets=settings.sheets,
            answers=[name for name in required if name in LABELS],
            unread=() if labels else LABELS,
            problems=problems,
            ignore=settings.ignore,
            features=self.source.features,
        )
        self.language, self.part = identify(self.file, self.rows, settings.language)
        if self.source.split:
            self.part = next(part for part, split in _SPLITS.items() if split == self.source.split)

    @property
    def holds_guesses(self) -> bool:
        """Whether the orders look like a system's. Gold says in which sense a compound is used; `rank` never does."""
        words, columns = name_words(self.file), self.rows[0].positions
        like_ranks = "sentence_type" in columns or ("image1_caption" in columns and words[:2] != ["subtask", "a"])
        guessed = "submission" in words or (like_ranks and not any(row.cells["sentence_type"] for row in self.rows))
        return guessed and not self._settings.answers_are_gold

    def items(self, *, labels: bool = False, rows_before: int = 0) -> list[RankingItem]:
        """A compound can repeat, sentence and all, so a row's identity is its position, counted through all shards."""
        items = []
        for number, row in enumerate(self.rows, start=rows_before + 1):
            check_filled(row, INPUTS, self._problems)
            prose = row.cells
            with self._problems.at(row.where):
                # The released captions spell a line break as a backslash and an n.
                prose = {name: " ".join(row.text(name).replace("\\n", " ").split()) for name in INPUTS}
                check_intact(prose["compound"])
                check_intact(prose["sentence"])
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
        check_pictures_are_used(self.rows, found.values(), self._find, self._problems)
        if not (found or required):
            return items
        for mistake in mistakes + broken_by_row(uses if decode else []):
            self._problems.add(*mistake)
        files |= found
        return pictured

    def _find(self, row: TableRow, written: str) -> Path:
        return find_picture(row.file.absolute().parent.resolve(), row.file, written)

    def _locate(self, row: TableRow, item: RankingItem, name: str) -> Path:
        """A picture is in its own column, or else lies in the compound's folder beside the table."""
        names = [" ".join(row.cells[column].split()) for column in NAMES]
        pictures = row.texts("images") or [row.cells[column] for column in PICTURES]
        written = dict(zip(names, pictures, strict=False)).get(name, "")
        if is_picture(written):
            return self._find(row, written)
        for folder in (item.compound, item.phrase):
            with suppress(InputError):
                return locate_picture(self.file.parent, f"{folder}/{name}")
        return locate_picture(self.file.parent, item.compound.replace("'", "_") + f"/{name}")
