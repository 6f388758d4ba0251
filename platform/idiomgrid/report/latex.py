"""Tables as a LaTeX document, from which each `table` can be copied into a paper."""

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
    | {"±": r"$\pm$", "†": r"$^\dagger$", "‡": r"$^\ddagger$", "λ": r"$\lambda$", "δ": r"$\delta$", "ρ": r"$\rho$"}
)


def as_latex(tables: Sequence[Table]) -> str:
    floats = [part for table in tables for part in _floats(table)]
    body = "\n".join(
        part + "\\clearpage\n" * (number % TABLES_BETWEEN_PAGE_BREAKS == 0) for number, part in enumerate(floats, 1)
    )
    return f"{_PREAMBLE}{_stand_ins(body)}\\begin{{document}}\n\n{body}\n\\end{{document}}\n"


def _floats(table: Table) -> Iterator[str]:
    columns = "l" * table.names + "r" * (len(table.header) - table.names)
    for start in range(0, len(table.rows), ROWS_TO_A_TABLE):
        rows = table.rows[start : start + ROWS_TO_A_TABLE]
        notes = table.notes if start + ROWS_TO_A_TABLE >= len(table.rows) else []
        lines = [
            r"\begin{table}[!htp]\centering\small\setlength{\tabcolsep}{4pt}",
            rf"\caption{{{_escaped(table.title)}{' (continued)' if start else ''}}}\smallskip",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{columns}}}\toprule",
            " & ".join(map(_escaped, table.header)) + r" \\ \midrule",
            *(line for row in rows for line in _lines(row)),
            r"\bottomrule\end{tabular}}",
            rf"\par\smallskip\parbox{{\linewidth}}{{\footnotesize {_escaped(' '.join(notes))}}}" if notes else "",
            r"\end{table}",
        ]
        yield "\n".join(filter(None, lines)) + "\n"


def _lines(row: Sequence[Entry]) -> Iterator[str]:
    """The figures, and below them their intervals, on lines that are easy to delete."""
    yield (
        " & ".join(rf"\textbf{{{_escaped(entry.text)}}}" if entry.best else _escaped(entry.text) for entry in row)
        + r" \\"
    )
    for depth in range(max(len(entry.details) for entry in row)):
        details = (entry.details[depth] if depth < len(entry.details) else "" for entry in row)
        yield " & ".join(detail and rf"{{\scriptsize {_escaped(detail)}}}" for detail in details) + r" \\"


def _escaped(text: str) -> str:
    return re.sub(r"-(?=-)", "-{}", one_line(text).translate(_ESCAPES))


def _stand_ins(body: str) -> str:
    """pdfLaTeX stops at letters of other scripts, so it shows their code points. Unicode engines get the letters."""
    accented = re.compile(r"[a-zA-Z][\u0300-\u0303\u0308]")
    foreign = {
        ord(letter)
        for letter in body
        if not letter.isascii() and not (ord(letter) < 256 and accented.fullmatch(unicodedata.normalize("NFD", letter)))
    }
    lines = "".join(f"\\DeclareUnicodeCharacter{{{code:04X}}}{{(U+{code:04X})}}\n" for code in sorted(foreign))
    return lines and f"\\ifdefined\\DeclareUnicodeCharacter\n{lines}\\fi\n"
