"""Tables as Markdown."""

import html
import re
from collections.abc import Iterable, Sequence

from idiomgrid.report.tables import Entry, Table, one_line

# An underscore between letters is no emphasis, so `hybrid_moe` stays readable.
_SPECIAL = re.compile(r"[\\`*\[\]|$~#]|(?<![^\W_])_|_(?![^\W_])")


def as_markdown(tables: Sequence[Table]) -> str:
    return "\n".join(map(_table, tables))


def _table(table: Table) -> str:
    lines = [f"### {_escaped(table.title)}", "", _line(map(_escaped, table.header))]
    lines.append(_line("---" if column < table.names else "---:" for column in range(len(table.header))))
    lines += [_line(map(_cell, row)) for row in table.rows]
    if table.notes:
        lines += ["", *(f"- {_escaped(note)}" for note in table.notes)]
    return "\n".join(lines) + "\n"


def _line(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _cell(entry: Entry) -> str:
    return " ".join([f"**{_escaped(entry.text)}**" if entry.best else _escaped(entry.text), *entry.details])


def _escaped(text: str) -> str:
    return html.escape(_SPECIAL.sub(r"\\\g<0>", one_line(text)), quote=False)
