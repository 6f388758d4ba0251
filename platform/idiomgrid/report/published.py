"""The figures that the papers give. They are never ranked with measured ones."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from idiomgrid.report.tables import Entry, Table
from idiomgrid.spec.loading import parse_yaml
from idiomgrid.spec.shipped import SHIPPED
from idiomgrid.store.cells import CellRecord


class Published(NamedTuple):
    table: Table
    entries: list[dict[str, Any]]
    """The same rows for JSON and CSV."""


def read_published(records: Sequence[CellRecord], labels: Mapping[str, str]) -> list[Published]:
    """The tables of these cells' tasks and, where a table names one, of their benchmarks. All, without cells."""
    tasks = {record.task for record in records}
    parts = {f"{part}-" for record in records for part in record.benchmark.split("/")}
    found = []
    for path in sorted((SHIPPED / "published").glob("*.yaml")):
        paper = parse_yaml(path.read_text(encoding="utf-8"), str(path))
        for table in paper["tables"]:
            named = "benchmark" not in table or any(part.startswith(f"{table['benchmark']}-") for part in parts)
            if not tasks or (table["task"] in tasks and named):
                found.append(_published(table, paper["source"], labels))
    return found


def _published(table: Mapping[str, Any], source: str, labels: Mapping[str, str]) -> Published:
    rows, entries = [], []
    for model, variant, *values in table["rows"]:
        figures = [Entry("-" if value is None else f"{value:.3f}".removesuffix("0"), value=value) for value in values]
        rows.append([Entry(model), Entry(variant), *figures])
        pairs = zip(table["metrics"], values, strict=True)
        metrics = {key: {"value": value, "low": None, "high": None} for key, value in pairs if value is not None}
        names = {"benchmark": f"published: {table['title']}", "model": model, "variant": variant}
        entries.append(names | {"metrics": metrics, "published": True, "source": source})
    note = f"Published, not measured here; comparable only on the same data and judges. Source: {source}."
    header = ["Model", "Variant", *(labels.get(key, key) for key in table["metrics"])]
    return Published(Table(f"Published: {table['title']}", header, rows, 2, [note], name="published"), entries)
