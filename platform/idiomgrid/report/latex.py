"""Tables as LaTeX: a document that compiles by itself, or a fragment to `\\input`."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, zip_longest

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
    body = with_page_breaks(list(chain.from_iterable(map(floats, tables))))
    return f"{_PREAMBLE}\\begin{{document}}\n\n{first}{body}\n\\end{{document}}\n"


def as_fragment(tables: Sequence[Table], label: str, remarks: Sequence[str] = ()) -> str:
    """A fragment has no text of its own, so the remarks join the first table's notes."""
    if tables:
        notes = list(dict.fromkeys([*remarks, *tables[0].notes]))
        tables = [replace(tables[0], notes=notes), *tables[1:]]
    return NEEDS + with_page_breaks(labelled_floats(tables, label))


def labelled_floats(tables: Sequence[Table], label: str) -> list[str]:
    """The first table gets the label as it is, and the others add their names to it."""
    names = unique([slug(table.name) for table in tables])
    labels = [label, *(f"{label}-{name}" for name in names[1:])]
    return list(chain.from_iterable(map(floats, tables, labels)))


def with_page_breaks(parts: Sequence[str]) -> str:
    """The floats in one text, with a new page after every few."""
    texts = []
    for number, part in enumerate(parts):
        starts_page = number > 0 and number % TABLES_BETWEEN_PAGE_BREAKS == 0
        texts.append(f"\\clearpage\n{part}" if starts_page else part)
    return "\n".join(texts)


def escaped(text: str) -> str:
    """LaTeX that shows this text as it is."""
    text = one_line(text).translate(_ESCAPES)
    text = re.sub(r"-(?=-)", "-{}", text)  # Two hyphens would become a dash.
    return re.sub(r"[^\x00-\x7f]+", _stand_in, text)


def floats(table: Table, label: str = "") -> Iterator[str]:
    """A table that is too wide or too long for a page goes on in another. One too wide for a column spans both."""
    pieces: list[tuple[Table, list[str]]] = []
    for part in table.parts(width, PAGE * (OVERVIEW_SLACK if table.totals else 1)):
        pieces += [(part, body) for body in _bodies(part)]
    for number, (part, body) in enumerate(pieces):
        kind = "table*" if width(part) > COLUMN else "table"
        lines = [rf"\begin{{{kind}}}[tp]\centering\footnotesize\setlength{{\tabcolsep}}{{{GAP / 2}pt}}"]
        lines += _tabular(part, body)
        if table.notes and number == len(pieces) - 1:
            lines.append(rf"\par\smallskip\parbox{{\linewidth}}{{{escaped(' '.join(table.notes))}}}")
        caption = f"{table.title} (continued)." if number else f"{table.title}. {table.finding}"
        own_label = rf"\label{{{label}}}" if label and number == 0 else ""
        lines.append(rf"\caption{{{escaped(caption.strip())}}}{own_label}")
        lines.append(rf"\end{{{kind}}}")
        yield "\n".join(lines) + "\n"


def _bodies(table: Table) -> list[list[str]]:
    """The lines of a table's rows, cut into bodies that each fit a page. A row's lines stay together."""
    blocks = [list(_lines(row, table.names)) for row in table.rows]
    for place in table.totals:
        blocks[place].insert(0, r"\addlinespace[2pt]")
        if place + 1 < len(blocks):
            blocks[place].append(r"\midrule")
    if table.baselines:
        below_rule = [r"\midrule"]
        for row in table.baselines:
            below_rule += _lines(row, table.names)
        blocks.append(below_rule)

    bodies: list[list[str]] = [[]]
    for block in blocks:
        printed_lines = sum(line.endswith("\\") for line in bodies[-1])
        if printed_lines >= LINES_TO_A_TABLE:
            bodies.append([])
        bodies[-1] += block
    return bodies


def _tabular(table: Table, body: Sequence[str]) -> list[str]:
    """The header and this body, shrunk if they are wider than the line."""
    aligned = "l" * table.names + "r" * (len(table.header) - table.names)
    header = map(_heading, table.headings, aligned)
    return [
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{@{{}}{aligned}@{{}}}}\toprule",
        " & ".join(header) + r" \\ \midrule",
        *body,
        r"\bottomrule\end{tabular}}",
    ]


def _heading(text: str, side: str) -> str:
    lines = list(map(escaped, wrapped(text, LONGEST_FIGURE)))
    stack = r"\tabularnewline ".join(lines)
    return rf"\begin{{tabular}}[b]{{@{{}}{side}@{{}}}}{stack}\end{{tabular}}" if len(lines) > 1 else stack


def width(table: Table) -> float:
    """Roughly, in points."""
    total: float = -GAP
    for at, (name, *entries) in enumerate(zip(table.headings, *table.rows, *table.baselines, strict=True)):
        longest = LONGEST_NAME if at < table.names else LONGEST_FIGURE
        widths = [LETTER * len(line) for line in wrapped(name, LONGEST_FIGURE)]
        for entry in entries:
            widths += [LETTER * len(line) for line in wrapped(entry.text, longest)]
            widths += [SMALL_LETTER * len(detail) for detail in entry.details]
        total += GAP + max(widths)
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
    remarks = list(chain.from_iterable(entry.remarks for entry in row))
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
