"""Tables as LaTeX: a document that compiles by itself, or a fragment to `\\input`."""

import re
import unicodedata
from collections.abc import Iterator, Sequence

from idiomgrid.report.tables import Entry, Table, one_line

ROWS_TO_A_TABLE = 20
TABLES_BETWEEN_PAGE_BREAKS = 8
"""LaTeX can hold back only so many floats."""

_PREAMBLE = r"""\documentclass{article}
\usepackage[margin=2cm]{geometry}
\usepackage{booktabs,graphicx}
"""
_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{}"}
    | {character: f"{{{character}}}" for character in "[]*`"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", '"': "''"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {"†": r"$^\dagger$", "‡": r"$^\ddagger$", "°": r"$^\circ$", "§": r"$^\S$", "¶": r"$^\P$"}
    | {"±": r"$\pm$", "↓": r"$\downarrow$", "λ": r"$\lambda$", "δ": r"$\delta$", "ρ": r"$\rho$"}
)
_ACCENTED = re.compile(r"[a-zA-Z][\u0300-\u0303\u0308]")


def as_latex(tables: Sequence[Table], opening: Sequence[str] = ()) -> str:
    floats = [part for table in tables for part in _floats(table)]
    body = "\n".join(
        part + "\\clearpage\n" * (number % TABLES_BETWEEN_PAGE_BREAKS == 0) for number, part in enumerate(floats, 1)
    )
    first = "".join(f"{escaped(line)}\n\n" for line in opening)
    return f"{_PREAMBLE}\\begin{{document}}\n\n{first}{body}\n\\end{{document}}\n"


def as_fragment(labelled: Sequence[tuple[str, Table]]) -> str:
    floats = (part for label, table in labelled for part in _floats(table, label))
    return "% Needs \\usepackage{booktabs,graphicx}\n" + "\n".join(floats)


def slug(text: str) -> str:
    """Safe as a label and as a file's name."""
    return re.sub(r"[^A-Za-z0-9:_-]+", "-", text).strip("-")


def escaped(text: str) -> str:
    return re.sub(r"[^\x00-\x7f]+", _stand_in, re.sub(r"-(?=-)", "-{}", one_line(text).translate(_ESCAPES)))


def _floats(table: Table, label: str = "") -> Iterator[str]:
    columns = "l" * table.names + "r" * (len(table.header) - table.names)
    for start in range(0, len(table.rows), ROWS_TO_A_TABLE):
        rows, last = table.rows[start : start + ROWS_TO_A_TABLE], start + ROWS_TO_A_TABLE >= len(table.rows)
        notes, baselines = (table.notes, table.baselines) if last else ([], [])
        caption = f"{table.title} (continued)" if start else ". ".join(filter(None, [table.title, table.finding]))
        lines = [
            r"\begin{table}[!htp]\centering\small\setlength{\tabcolsep}{4pt}",
            rf"\caption{{{escaped(caption)}}}" + (rf"\label{{{label}}}" if label and not start else "") + r"\smallskip",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{columns}}}\toprule",
            " & ".join(map(escaped, table.header)) + r" \\ \midrule",
            *(line for row in rows for line in _lines(row)),
            r"\midrule" if baselines else "",
            *(line for row in baselines for line in _lines(row)),
            r"\bottomrule\end{tabular}}",
            rf"\par\smallskip\parbox{{\linewidth}}{{\footnotesize {escaped(' '.join(notes))}}}" if notes else "",
            r"\end{table}",
        ]
        yield "\n".join(filter(None, lines)) + "\n"


def _lines(row: Sequence[Entry]) -> Iterator[str]:
    """The figures, and below them their intervals and remarks, on lines that are easy to delete."""
    texts = (rf"\textbf{{{escaped(entry.text)}}}" if entry.best else escaped(entry.text) for entry in row)
    yield " & ".join(texts) + r" \\"
    for depth in range(max(len(entry.details) for entry in row)):
        details = (entry.details[depth] if depth < len(entry.details) else "" for entry in row)
        yield " & ".join(detail and rf"{{\scriptsize {escaped(detail)}}}" for detail in details) + r" \\"
    remarks = [text for entry in row for text in (*entry.settings, *(f"warning: {one}" for one in entry.warnings))]
    if remarks:
        text = rf"\parbox{{0.6\linewidth}}{{\raggedright\scriptsize\itshape {escaped('; '.join(remarks))}}}"
        yield rf" & \multicolumn{{{len(row) - 1}}}{{l}}{{{text}}} \\"


def _stand_in(match: re.Match[str]) -> str:
    """pdfLaTeX stops at letters of other scripts, so it shows their code points. Unicode engines get the letters."""
    letters = match[0]
    if all(ord(letter) < 256 and _ACCENTED.fullmatch(unicodedata.normalize("NFD", letter)) for letter in letters):
        return letters
    codes = "".join(f"(U+{ord(letter):04X})" for letter in letters)
    return rf"\ifdefined\Umathcode{{}}{letters}\else{{}}{codes}\fi{{}}"
