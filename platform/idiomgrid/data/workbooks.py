"""Worksheets as numbered rows of values.

Two libraries are needed. Calamine reads xls and ods, which openpyxl cannot. But it gives `#N/A` and a formula that was
never computed as empty cells, which would lose a gold answer in silence, so xlsx is left to openpyxl.
"""

import datetime
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from idiomgrid.errors import InputError

MAX_CELLS = 20_000_000


class Unreadable(str):
    """A cell that holds something other than what its writer sees or typed. It is refused if its column is read."""

    cause: str


def unreadable(text: object, cause: str) -> Unreadable:
    cell = Unreadable(text)
    cell.cause = cause
    return cell


@dataclass(frozen=True)
class Worksheet:
    title: str
    hidden: bool
    rows: list[tuple[int, list[Any]]]


def _checked(value: Any) -> Any:
    if isinstance(value, datetime.date | datetime.time | datetime.timedelta):
        return unreadable(value, f"holds the date or time {value}; format the cell as text, and type it again")
    return value


def has_drawings(path: Path) -> bool:
    """Whether pictures were pasted into a workbook. They float above its cells, and may as well be a logo."""
    if path.suffix.lower() not in (".xlsx", ".xlsm", ".ods") or not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return any(name.startswith(("xl/media/", "Pictures/")) for name in archive.namelist())


def read_xlsx(path: Path) -> list[Worksheet]:
    from openpyxl import load_workbook

    try:
        # It warns of every feature that it would drop on saving.
        with (
            warnings.catch_warnings(action="ignore"),
            closing(load_workbook(path, read_only=True, data_only=True)) as values,
            closing(load_workbook(path, read_only=True)) as formulas,
        ):
            return [
                Worksheet(
                    sheet.title, sheet.sheet_state != "visible", list(_xlsx_rows(path, sheet, formulas[sheet.title]))
                )
                for sheet in values.worksheets
            ]
    except InputError:
        raise
    except Exception as error:  # A damaged file raises whatever its zip, XML and number parsers do.
        raise InputError(f"{path}: is not a readable workbook ({error})") from error


def _xlsx_rows(path: Path, values: Any, formulas: Any) -> Iterator[tuple[int, list[Any]]]:
    # Otherwise every row is padded to the farthest cell.
    values.reset_dimensions()
    formulas.reset_dimensions()
    cells = 0
    for number, (computed, written) in enumerate(zip(values.rows, formulas.rows, strict=True), 1):
        cells = cells + len(computed) + 1
        if cells > MAX_CELLS:
            advice = "delete the rows and columns beyond the table"
            raise InputError(f"{path}, sheet {values.title!r}: spans more than {MAX_CELLS:,} cells; {advice}")
        if computed:
            yield number, list(map(_xlsx_value, computed, written))


def _xlsx_value(computed: Any, written: Any) -> Any:
    from openpyxl.utils.escape import unescape

    if computed.data_type == "e":
        return unreadable(computed.value, f"holds the spreadsheet error {computed.value}")
    # A formula whose result is an empty text has the type "str".
    if written.data_type == "f" and computed.value is None and computed.data_type != "str":
        cause = "holds a formula that was never computed; open the workbook in a spreadsheet program, and save it"
        return unreadable(getattr(written.value, "text", written.value), cause)
    return unescape(computed.value) if isinstance(computed.value, str) else _checked(computed.value)


def read_xls_or_ods(path: Path) -> list[Worksheet]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    sheets = []
    try:
        with CalamineWorkbook.from_path(path) as book:
            for about in book.sheets_metadata:
                sheet = book.get_sheet_by_name(about.name)
                if sheet.end and (sheet.end[0] + 1) * (sheet.end[1] + 1) > MAX_CELLS // 10:
                    raise InputError(f"{path}, sheet {about.name!r}: spans too many cells; save the workbook as xlsx")
                rows = [list(map(_checked, row)) for row in sheet.to_python(skip_empty_area=False)]
                sheets.append(
                    Worksheet(about.name, about.visible != SheetVisibleEnum.Visible, list(enumerate(rows, 1)))
                )
    except (CalamineError, OSError) as error:
        raise InputError(f"{path}: is not a readable workbook ({error})") from error
    return sheets
