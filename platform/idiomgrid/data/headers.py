"""Finds the table in a file: its sheet, its delimiter, its header row, and our columns in it."""

import json
import re
import shlex
from collections.abc import Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property
from itertools import islice
from pathlib import Path

from idiomgrid.data.problems import Problems
from idiomgrid.data.sheets import Sheet
from idiomgrid.data.text import clean, match_key
from idiomgrid.errors import InputError, suggest

HEADER_WITHIN_ROWS = 30
BLIND = "this is a blind file, without answers, which cannot be scored or trained on"

# Suggested but never assumed: in some collections a `sense` is a number, and a `translation` is the literal one.
_OFTEN_CALLED = {
    "idiom": ("phrase", "expression", "proverb", "saying", "mwe", "term", "headword", "lemma"),
    "meaning": ("sense", "definition", "gloss", "explanation", "interpretation", "paraphrase"),
    "context": ("question", "sentence", "query"),
    "language": ("locale", "iso"),
    "label": ("gold", "relation", "class"),
    "explanation": ("rationale", "reason"),
    "prediction": ("output", "response", "generation", "completion", "pred"),
}
_EXAMPLE_LANGUAGES = {"[क-ह]": "hi", "[ক-হ]": "bn", "[ก-ฮ]": "th", "[ğı]": "tr"}


@dataclass(frozen=True)
class Header:
    sheet: Sheet
    number: int
    cells: list[str]
    matches: dict[str, list[int]]

    @property
    def where(self) -> str:
        return f"{self.sheet.name}, row {self.number}" if self.number else self.sheet.name


@dataclass(frozen=True)
class Columns:
    """The columns to look for."""

    required: Sequence[str]
    optional: Sequence[str]
    aliases: Mapping[str, Sequence[str]]
    mapping: Mapping[str, str | None] | None
    """`data.columns`, or None for a file to which the data's settings do not apply."""
    answers: Sequence[str]
    ignore: Sequence[str] = ()
    """`data.ignore`."""
    unless_pictured: Sequence[str] = ()
    """Required columns that a table of pictures may lack."""

    @cached_property
    def needed(self) -> list[str]:
        mapped = [name for name, heading in (self.mapping or {}).items() if heading is not None]
        return list(dict.fromkeys([*self.required, *mapped]))

    @cached_property
    def spellings(self) -> dict[str, list[set[str]]]:
        """For each column, the headings that mean it: first its own name, then, failing that, its aliases."""
        names, mapping = [*self.required, *self.optional], self.mapping or {}
        unknown = [name for name in mapping if name not in names]
        if unknown:
            raise InputError(
                *(f"data.columns: there is no column {name!r}; {suggest(name, names)}" for name in unknown)
            )
        ignored = {match_key(heading) for heading in self.ignore}
        taken = {match_key(heading) for heading in mapping.values() if heading is not None}
        both = [heading for heading in self.ignore if match_key(heading) in taken]
        if both:
            raise InputError(f"data.ignore: {both[0]!r} is also named under data.columns")
        spellings = {}
        for name in names:
            heading = mapping.get(name)
            if heading is not None:
                spellings[name] = [{match_key(heading)}]
            elif name in mapping:
                spellings[name] = []
            else:
                aliases = {match_key(alias) for alias in self.aliases.get(name, ())}
                spellings[name] = [{match_key(name)} - taken - ignored, aliases - taken - ignored]
        return spellings


def set_option(setting: str, value: str | Sequence[str]) -> str:
    """The option as it is typed into a shell. Its value is read as YAML, so all but plain words are quoted."""
    plain = (
        isinstance(value, str) and value.replace("_", "").isalpha() and value.lower() not in ("null", "true", "false")
    )
    return "--set " + shlex.quote(f"{setting}={value if plain else json.dumps(value, ensure_ascii=False)}")


def find_headers(
    path: Path, sheets: Sequence[Sheet], columns: Columns, titles: Sequence[str] | None, warnings: list[str]
) -> list[Header]:
    """The header of each sheet in `titles`, or else of the one visible sheet that has the required columns."""
    by_title: dict[str | None, list[Header]] = {}
    for sheet in sheets:
        header = _best_header(sheet, columns)
        if header.cells:
            by_title.setdefault(sheet.title, []).append(header)
    best = {title: max(found, key=lambda header: _fit(header, columns)) for title, found in by_title.items()}
    named = [title for title in best if title is not None]
    if titles is not None:
        if not named:
            raise InputError(f"{path}: data.sheets is set, but this is no workbook")
        unknown = [title for title in titles if title not in named]
        if unknown:
            raise InputError(
                *(f"{path}: data.sheets: there is no sheet {one!r}; {suggest(one, named)}" for one in unknown)
            )
        chosen = [best[title] for title in dict.fromkeys(titles)]
    else:
        visible = [header for header in best.values() if not header.sheet.hidden]
        if not visible:
            raise InputError(f"{path}: holds no table; it needs a header with {', '.join(columns.needed)}")
        complete = [str(header.sheet.title) for header in visible if _fit(header, columns)[0]]
        if len(complete) > 1:
            listed = ", ".join(map(repr, complete))
            raise InputError(f"{path}: several sheets hold such a table: {listed}; {_to_read(complete, columns)}")
        chosen = [max(visible, key=lambda header: _fit(header, columns))]
        left_out = [repr(title) for title in named if title != chosen[0].sheet.title]
        if left_out:
            warnings.append(
                f"{path}: only the sheet {chosen[0].sheet.title!r} is read, not {', '.join(left_out)}; "
                + _to_read(named, columns)
            )
    problems = Problems()
    for header in chosen:
        _check(header, columns, problems)
    problems.check()
    return chosen


def _to_read(titles: Sequence[str], columns: Columns) -> str:
    if columns.mapping is None:
        return "put all the rows on one sheet"
    return f"name those to read, as in {set_option('data.sheets', titles)}"


def _fit(header: Header, columns: Columns) -> tuple[bool, int, int]:
    return all(name in header.matches for name in columns.needed), len(header.matches), len(header.cells)


def _best_header(sheet: Sheet, columns: Columns) -> Header:
    """The first of the top rows that names the most columns. If none names any, the first that is not a title."""
    candidates = []
    spellings = columns.spellings
    # Cutting at the wrong delimiter breaks the quoting. A real fault comes up again when the rows are read.
    with suppress(InputError) if sheet.delimiter else nullcontext():
        for number, cells in islice(sheet.lines(), HEADER_WITHIN_ROWS):
            keys = [match_key(cell[:200]) for cell in cells]
            matches = {}
            for name, choices in spellings.items():
                positions = ([at for at, key in enumerate(keys) if key in choice] for choice in choices)
                best = next(filter(None, positions), None)
                if best:
                    matches[name] = best
            candidates.append(Header(sheet, number, cells, matches))
    return max(
        (header for header in candidates if any(header.cells)),
        key=lambda header: (len(header.matches), sum(map(bool, header.cells)) > 1),
        default=Header(sheet, 0, [], {}),
    )


def _check(header: Header, columns: Columns, problems: Problems) -> None:
    headings = [clean(cell)[:200] for cell in header.cells]
    unused = [heading for at, heading in enumerate(headings) if heading and [at] not in header.matches.values()]
    mapping = columns.mapping or {}
    lacking = [name for name in columns.needed if name not in header.matches]
    if "image" in header.matches:
        # Beside other columns, one of them may hold the words under a heading that we do not know.
        alone = {match_key(heading) for heading in unused} <= {match_key(heading) for heading in columns.ignore}
        spared = [name for name in columns.unless_pictured if mapping.get(name, None if alone else name) is None]
        lacking = [name for name in lacking if name not in spared]
    listed = f"the header has {', '.join(repr(heading[:40]) for heading in headings[:20])}."
    unanswered = {*columns.answers[:1]} <= {*lacking} <= {"language", *columns.answers} - {*mapping}
    if columns.answers and unanswered and not _likely(columns.answers[0], unused):
        answer = columns.answers[0]
        option = set_option(f"data.columns.{answer}", "HEADING")
        otherwise = f"If one of these holds the answers, name it with {option}; if not, " if unused else "So "
        problems.add(header.where, f"there is no column {answer!r}; {listed} {otherwise}{BLIND}")
        lacking = [name for name in lacking if name not in columns.answers]
    for name in lacking:
        wanted = mapping.get(name) or name
        likely = _likely(wanted, unused)
        hints = [f"is {likely!r} meant?" if likely else listed]
        if columns.mapping is not None:
            option = set_option(f"data.columns.{name}", likely or "HEADING")
            if likely:
                hints.append(f"Then add {option}")
            elif name == "language" and name not in mapping:
                hints.append("data.columns.language can name one of these. For a file of one language, give its code,")
                hints.append(f"as in --set data.language={_example_language(header)}")
            else:
                hints.append(f"Another heading is named with {option}")
            if name in columns.unless_pictured and "image" in header.matches and name not in mapping:
                hints.append(f"(if the picture is all that an item has, set data.columns.{name} to null)")
        problems.add(header.where, f"there is no column {wanted!r}; {' '.join(hints)}")
    for name, found in header.matches.items():
        if len(found) > 1:
            rivals = " and ".join(f"{headings[position][:40]!r} (column {position + 1})" for position in found)
            problems.add(header.where, f"{rivals} could each be {name!r}; rename or remove one")


def _example_language(header: Header) -> str:
    """One that is written in the script of the first rows."""
    text = ""
    with suppress(InputError):
        text = "".join(cell[:200] for _, cells in islice(header.sheet.lines(), HEADER_WITHIN_ROWS) for cell in cells)
    return next((code for script, code in _EXAMPLE_LANGUAGES.items() if re.search(script, text)), "en")


def _likely(wanted: str, headings: Sequence[str]) -> str | None:
    """The one heading that is a misspelling of the name, holds it as a word, or is what it is often called."""
    name = wanted.casefold()
    words = {heading: "".join(c if c.isalnum() else " " for c in heading.casefold()).split() for heading in headings}
    # `idiom_id` and `literal meaning` are other things.
    words = {
        heading: its for heading, its in words.items() if not {"id", "no", "literal", "predicted"} & {*its} - {name}
    }
    for found in (
        [heading for heading in words if SequenceMatcher(None, name, heading.casefold()).ratio() >= 0.8],
        [heading for heading, its in words.items() if name in its],
        [heading for heading, its in words.items() if {*its} & {*_OFTEN_CALLED.get(name, ())}],
    ):
        if found:
            return found[0] if len(found) == 1 else None
    return None
