"""What the name of an AdMIRe file says of its rows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from idiomgrid.builtin.admire.settings import Part
from idiomgrid.data.languages import language_code
from idiomgrid.data.tables import Row
from idiomgrid.errors import InputError

_EXTENDED = {"xe": "en", "xp": "pt"}
_SPLITS: tuple[Part, ...] = ("train", "dev", "test")
_PORTUGUESE = {"pt", "portuguese"}
_REGIONAL = {"brazil": "pt-BR", "brazilian": "pt-BR", "portugal": "pt-PT", "ecuador": "es-EC"}


@dataclass(frozen=True)
class Origin:
    language: str
    part: Part

    @property
    def submission(self) -> str:
        """The file's name inside a zip that is ready to submit."""
        extended = {language: code for code, language in _EXTENDED.items()}.get(self.language)
        code = {"extended": extended, "admire2": self.language.upper()}.get(self.part, self.language)
        return f"submission_{code}.tsv"


def name_words(file: Path) -> list[str]:
    return re.findall(r"[^\W_]+", file.stem.lower())


def identify(file: Path, rows: Sequence[Row], language: str | None = None) -> Origin:
    """A file that shows no other origin counts as AdMIRe 1's test set, in English unless `language` is given."""
    words = name_words(file)
    for code, extended in _EXTENDED.items():
        if code in words:
            return Origin(extended, "extended")
    named = _named_language(words[1:]) if words[:1] == ["submission"] else None
    if named and named not in _EXTENDED.values():
        return Origin(named, "admire2")
    # The English and the Portuguese splits are released under the same names.
    folders = [folder.lower() for folder in file.absolute().parts[-3:-1]]
    translated = any("image1_caption_pt" in row.positions for row in rows[:1])
    language = "pt" if translated or _PORTUGUESE & {*words, *folders} else language or "en"
    return Origin(language, next((part for part in _SPLITS if part in words), "test"))


def _named_language(words: Sequence[str]) -> str | None:
    if regional := [code for region, code in _REGIONAL.items() if region in words]:
        return regional[0]
    if not words:
        return None
    for spelling in ("-".join(words[:2]), words[0]):
        try:
            code = language_code(spelling)
        except InputError:
            continue
        # Many plain words, such as `dev` and `blind`, name a rare language. Those have longer codes.
        if re.fullmatch(r"[a-z]{2}(-[A-Z]{2})?", code):
            return code
    return None
