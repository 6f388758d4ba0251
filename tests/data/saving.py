"""Writes one table in each of the ways that people save it."""

import csv
import io
import json

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq


def save_text(path, table, delimiter=",", encoding="utf-8", newline="\n", quoting=csv.QUOTE_MINIMAL):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, quoting=quoting, lineterminator="\n").writerows(table)
    path.write_bytes(text.getvalue().replace("\n", newline).encode(encoding))
    return path


def save_workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, table in sheets.items():
        sheet = book.create_sheet(name)
        for row in table:
            sheet.append(row)
        for cell in (cell for row in sheet for cell in row if cell.data_type == "f"):
            cell.data_type = "s"
    book.save(path)
    return path


def objects(table):
    return [dict(zip(table[0], row, strict=True)) for row in table[1:]]


def save_lines(path, entries):
    path.write_text("".join(json.dumps(entry, ensure_ascii=False) + "\n" for entry in entries), encoding="utf-8")
    return path


def save_parquet(path, entries):
    pq.write_table(pa.Table.from_pylist(entries), path)
    return path


def _array(folder, table):
    (folder / "t.json").write_text(json.dumps(objects(table), indent=2))
    return folder / "t.json"


def _titled(table):
    return [["Idioms, collected; 2026"], [], table[0], [], *table[1:], [""] * len(table[0]), []]


WAYS = {
    "comma": lambda folder, table: save_text(folder / "t.csv", table),
    "semicolon": lambda folder, table: save_text(folder / "t.csv", table, ";"),
    "tab": lambda folder, table: save_text(folder / "t.tsv", table, "\t"),
    "tab named csv": lambda folder, table: save_text(folder / "t.CSV", table, "\t"),
    "all quoted": lambda folder, table: save_text(folder / "t.csv", table, ";", quoting=csv.QUOTE_ALL),
    "BOM and CRLF": lambda folder, table: save_text(folder / "t.csv", table, encoding="utf-8-sig", newline="\r\n"),
    "CR": lambda folder, table: save_text(folder / "t.csv", table, newline="\r"),
    "UTF-16": lambda folder, table: save_text(folder / "t.txt", table, "\t", "utf-16", "\r\n"),
    "UTF-16 without BOM": lambda folder, table: save_text(folder / "t.csv", table, encoding="utf-16-be"),
    "title and empty rows": lambda folder, table: save_text(folder / "t.csv", _titled(table), ";"),
    "loose header": lambda folder, table: save_text(
        folder / "t.csv", [[f" {name.upper()}\xa0" for name in table[0]], *table[1:]]
    ),
    "index column": lambda folder, table: save_text(
        folder / "t.csv", [[at or "", *row] for at, row in enumerate(table)]
    ),
    "trailing delimiter": lambda folder, table: save_text(
        folder / "t.csv", [table[0], *([*row, ""] for row in table[1:])]
    ),
    "joined files": lambda folder, table: save_text(folder / "t.csv", [*table[:2], table[0], *table[2:]]),
    "xlsx": lambda folder, table: save_workbook(folder / "t.xlsx", idioms=table),
    "xlsx with notes": lambda folder, table: save_workbook(folder / "t.xlsx", notes=[["Hi"]], idioms=_titled(table)),
    "JSON Lines": lambda folder, table: save_lines(folder / "t.jsonl", objects(table)),
    "JSON array": _array,
    "Parquet": lambda folder, table: save_parquet(folder / "t.parquet", objects(table)),
}
