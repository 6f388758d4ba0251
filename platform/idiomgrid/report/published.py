"""The figures that the papers give. They are never ranked with measured ones."""

from collections.abc import Sequence
from dataclasses import dataclass

from idiomgrid.report.tables import Entry, Table
from idiomgrid.scoring.registry import METRICS
from idiomgrid.spec.loading import parse_yaml
from idiomgrid.spec.shipped import SHIPPED
from idiomgrid.store.cells import CellRecord


@dataclass(frozen=True)
class Published:
    title: str
    source: str
    keys: list[str]
    rows: list[tuple[str, str, dict[str, float]]]
    """Model, variant and figures."""

    @property
    def table(self) -> Table:
        rows = [
            [Entry(model), Entry(variant)]
            + [
                Entry(_as_printed(figures[key]), value=figures[key]) if key in figures else Entry("-")
                for key in self.keys
            ]
            for model, variant, figures in self.rows
        ]
        note = f"Published, not measured here; comparable only on the same data and judges. Source: {self.source}."
        labels = [
            next((one.label for name, one in METRICS.items() if name.split("/")[-1] == key), key) for key in self.keys
        ]
        return Table(f"Published: {self.title}", ["Model", "Variant", *labels], rows, 2, [note], name="published")


def read_published(records: Sequence[CellRecord]) -> list[Published]:
    """The tables of these cells' tasks and, where a table names one, of their benchmarks. All, without cells."""
    tasks = {record.task for record in records}
    benchmarks = {None, *(part for record in records for part in record.benchmark.split("/"))}
    found = []
    for path in sorted((SHIPPED / "published").glob("*.yaml")):
        paper = parse_yaml(path.read_text(encoding="utf-8"), str(path))
        for table in paper["tables"]:
            keys = table["metrics"]
            rows = [
                (model, variant, {key: value for key, value in zip(keys, values, strict=True) if value is not None})
                for model, variant, *values in table["rows"]
            ]
            if not tasks or (table["task"] in tasks and table.get("benchmark") in benchmarks):
                found.append(Published(table["title"], paper["source"], keys, rows))
    return found


def _as_printed(figure: float) -> str:
    return f"{figure:.3f}".removesuffix("0")
