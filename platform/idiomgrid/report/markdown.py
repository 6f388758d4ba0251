"""Tables as Markdown."""

import html
import re
from collections.abc import Iterable, Sequence

from idiomgrid.report.tables import Entry, Table, one_line

# An underscore between letters is no emphasis, so `zero_shot` stays readable.
_SPECIAL = re.compile(r"[\\`*\[\]|$~#]|(?<![^\W_])_|_(?![^\W_])")


def as_markdown(tables: Sequence[Table], opening: Sequence[str] = ()) -> str:
    return "\n".join([*(f"{_escaped(line)}\n" for line in opening), *map(_table, tables)])


def _table(table: Table) -> str:
    lines = [_escaped(table.finding), ""] if table.finding else []
    lines += [f"### {_escaped(table.title)}", "", _line(map(_escaped, table.headings))]
    lines.append(_line("---" if column < table.names else "---:" for column in range(len(table.header))))
    lines += [_line(map(_cell, row)) for row in (*table.rows, *table.baselines)]
    if table.notes:
        lines += ["", *(f"- {_escaped(note)}" for note in table.notes)]
    return "\n".join(lines) + "\n"


def _line(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _cell(entry: Entry) -> str:
    text = f"**{_escaped(entry.text)}**" if entry.best else _escaped(entry.text)
    # Brackets that hold figures alone cannot become a link, and read better plain.
    details = (detail if re.fullmatch(r"\[[-\d., ]*\]", detail) else _escaped(detail) for detail in entry.details)
    words = [text, *details]
    if entry.remarks:
        words.append(f"({_escaped('; '.join(entry.remarks))})")
    return " ".join(words)


def _escaped(text: str) -> str:
    return html.escape(_SPECIAL.sub(r"\\\g<0>", one_line(text)), quote=False)
