"""Tables as LaTeX: a document that compiles by itself, or a fragment to `\\input`."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest

from idiomgrid.report.naming import slug, unique
from idiomgrid.report.tables import Entry, Table, one_line, wrapped

LINES_TO_A_TABLE = 44
TABLES_BETWEEN_PAGE_BREAKS = 10
"""LaTeX can hold back only so many floats."""
COLUMN, PAGE = 219, 455
"""ACL's widths, in points."""
LETTER, SMALL_LETTER, GAP = 4.7, 3.6, 7
"""Roughly, in the tables' two sizes of type, and between columns."""
LONGEST_FIGURE, LONGEST_NAME = 10, 22
OVERVIEW_SLACK = 1.15
"""An overview may be shrunk a little rather than split."""

_PREAMBLE = r"""\documentclass{article}
\usepackage[margin=2cm]{geometry}
\usepackage{booktabs,graphicx}
"""
NEEDS = "% Needs \\usepackage{booktabs,graphicx}\n"
_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{}"}
    | {character: f"{{{character}}}" for character in "[]*`"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", '"': "''"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {"†": r"$^\dagger$", "‡": r"$^\ddagger$", "°": r"$^\circ$", "§": r"$^\S$", "¶": r"$^\P$"}
    | {"±": r"$\pm$", "↓": r"$\downarrow$", "λ": r"$\lambda$", "δ": r"$\delta$", "ρ": r"$\rho$"}
    | {"“": "``", "”": "''"}
)
_ACCENTED = re.compile(r"[a-zA-Z][\u0300-\u0303\u0308]")


def as_latex(tables: Sequence[Table], opening: Sequence[str] = ()) -> str:
    first = "".join(f"{escaped(line)}\n\n" for line in opening)
    body = with_page_breaks([part for table in tables for part in floats(table)])
    return f"{_PREAMBLE}\\begin{{document}}\n\n{first}{body}\n\\end{{document}}\n"


def as_fragment(tables: Sequence[Table], label: str, remarks: Sequence[str] = ()) -> str:
    """A fragment has no text of its own, so the remarks join the first table's notes."""
    tables = [*(replace(table, notes=[*dict.fromkeys([*remarks, *table.notes])]) for table in tables[:1]), *tables[1:]]
    return NEEDS + with_page_breaks(labelled_floats(tables, label))


def labelled_floats(tables: Sequence[Table], label: str) -> list[str]:
    """The first table gets the label as it is, and the others add their names to it."""
    names = unique([slug(table.name) for table in tables])
    labels = [label, *(f"{label}-{name}" for name in names[1:])]
    return [part for table, own in zip(tables, labels, strict=False) for part in floats(table, own)]


def with_page_breaks(parts: Sequence[str]) -> str:
    breaks = (
        "\\clearpage\n" * (number > 0 and not number % TABLES_BETWEEN_PAGE_BREAKS) for number in range(len(parts))
    )
    return "\n".join(map(str.__add__, breaks, parts))


def escaped(text: str) -> str:
    return re.sub(r"[^\x00-\x7f]+", _stand_in, re.sub(r"-(?=-)", "-{}", one_line(text).translate(_ESCAPES)))


def floats(table: Table, label: str = "") -> Iterator[str]:
    """A table that is too wide or too long for a page goes on in another. One too wide for a column spans both."""
    pieces = []
    for part in table.parts(width, PAGE * (OVERVIEW_SLACK if table.totals else 1)):
        rows = [[*_lines(row, part.names)] for row in part.rows]
        for place in part.totals:
            rows[place] = [r"\addlinespace[2pt]", *rows[place], *[r"\midrule"] * (place + 1 < len(rows))]
        rows += [[r"\midrule", *(line for row in part.baselines for line in _lines(row, part.names))]] * bool(
            part.baselines
        )
        pieces.append((part, list[str]()))
        for lines in rows:
            if sum(line.endswith("\\") for line in pieces[-1][1]) >= LINES_TO_A_TABLE:
                pieces.append((part, []))
            pieces[-1][1].extend(lines)
    for number, (part, body) in enumerate(pieces):
        kind, last = "table*" if width(part) > COLUMN else "table", number + 1 == len(pieces)
        caption = f"{table.title} (continued)." if number else f"{table.title}. {table.finding}"
        aligned = "l" * part.names + "r" * (len(part.header) - part.names)
        header = (_heading(name, side) for name, side in zip(part.headings, aligned, strict=True))
        lines = [
            rf"\begin{{{kind}}}[tp]\centering\footnotesize\setlength{{\tabcolsep}}{{{GAP / 2}pt}}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{@{{}}{aligned}@{{}}}}\toprule",
            " & ".join(header) + r" \\ \midrule",
            *body,
            r"\bottomrule\end{tabular}}",
            rf"\par\smallskip\parbox{{\linewidth}}{{{escaped(' '.join(table.notes))}}}" * (last and bool(table.notes)),
            rf"\caption{{{escaped(caption.strip())}}}" + rf"\label{{{label}}}" * (bool(label) and not number),
            rf"\end{{{kind}}}",
        ]
        yield "\n".join(filter(None, lines)) + "\n"


def _heading(text: str, side: str) -> str:
    lines = list(map(escaped, wrapped(text, LONGEST_FIGURE)))
    stack = r"\tabularnewline ".join(lines)
    return rf"\begin{{tabular}}[b]{{@{{}}{side}@{{}}}}{stack}\end{{tabular}}" if len(lines) > 1 else stack


def width(table: Table) -> float:
    total: float = -GAP
    for at, (name, *entries) in enumerate(zip(table.headings, *table.rows, *table.baselines, strict=True)):
        longest = LONGEST_NAME if at < table.names else LONGEST_FIGURE
        lines = [*wrapped(name, LONGEST_FIGURE), *(line for one in entries for line in wrapped(one.text, longest))]
        details = [SMALL_LETTER * len(text) for one in entries for text in one.details]
        total += GAP + max([LETTER * max(map(len, lines)), *details])
    return total


def _lines(row: Sequence[Entry], names: int) -> Iterator[str]:
    """The figures, and below them their intervals and remarks. A long name goes on beside the intervals."""
    columns = []
    for place, entry in enumerate(row):
        texts = map(escaped, wrapped(entry.text, LONGEST_NAME if place < names else LONGEST_FIGURE))
        details = [rf"{{\scriptsize {escaped(detail)}}}" for detail in entry.details]
        columns.append([*(rf"\textbf{{{text}}}" if entry.best else text for text in texts), *details])
    for line in zip_longest(*columns, fillvalue=""):
        yield " & ".join(line) + r" \\"
    remarks = [text for entry in row for text in (*entry.settings, *(f"warning: {one}" for one in entry.warnings))]
    if remarks:
        text = rf"\parbox{{{COLUMN - 4 * GAP}pt}}{{\raggedright\scriptsize\itshape {escaped('; '.join(remarks))}}}"
        yield rf"\multicolumn{{{len(row)}}}{{@{{}}l@{{}}}}{{{text}}} \\"


def _stand_in(match: re.Match[str]) -> str:
    """pdfLaTeX stops at letters of other scripts, so it shows their code points. Unicode engines get the letters."""
    letters = match[0]
    if all(ord(letter) < 256 and _ACCENTED.fullmatch(unicodedata.normalize("NFD", letter)) for letter in letters):
        return letters
    codes = "".join(f"(U+{ord(letter):04X})" for letter in letters)
    return rf"\ifdefined\Umathcode{{}}{letters}\else{{}}{codes}\fi{{}}"
