"""The score artifact, the same for every task: items with their statistics, and a summary in the manifest."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel, Field

from idiomgrid.api.metrics.base import Baseline, Calibration, Description, Statistics, coverage
from idiomgrid.api.metrics.registry import METRICS
from idiomgrid.api.panels import Panel
from idiomgrid.spec.base import digest
from idiomgrid.store import migrate
from idiomgrid.store.artifacts import DamagedArtifactError, Draft, Manifest, Store

ITEMS_FILE = "items.parquet"
STATISTICS_PREFIX = "statistics."
PREDICTION_PREFIX = "prediction."
"""Before a metric that reads the answers in its own way. `prediction` is what the headline metric scored."""
PICKS_PREFIX = "picks."
"""Before each metric of a choice: the index of the picked option for each rotation and wording, or null for none."""
CALLS_COLUMN = "calls"
"""Where a method answers in its own way: each call that it made about the item, with the response."""
GOLD_PREFIX = "gold."
"""Before each field of the record."""
COLUMN_PREFIX = "column."
"""Before each other column of the user's file."""
STATISTICS_TYPE = pa.list_(pa.float64())


class BaselineSummary(BaseModel):
    meaning: str
    ignores_input: bool
    scores: dict[str, float] = Field(default_factory=dict)
    """For the metrics that have this baseline."""


class Summary(BaseModel):
    split: str
    items: int
    items_hash: str
    scores: dict[str, float]
    """Lacks a metric of which no item could be scored."""
    coverage: dict[str, float]
    signatures: dict[str, str]
    omitted: dict[str, str]
    """Each metric that was left out, to the reason."""
    notes: list[str] = Field(default_factory=list)
    average_languages: bool
    calibration: Calibration | None = None
    gold_scores: dict[str, float] = Field(default_factory=dict)
    """What the gold descriptions get from a judge."""
    descriptions: dict[str, Description] = Field(default_factory=dict)
    """Of the metrics in `signatures`, in the order of columns."""
    omitted_labels: dict[str, str] = Field(default_factory=dict)
    headline: str = ""
    baselines: dict[str, BaselineSummary] = Field(default_factory=dict)
    warnings: list[str] = Field(default_factory=list)
    """About the answers."""
    refused: int = 0
    """The items that the model refused. They are scored as empty answers, and `refusal` has the reason."""
    replies: int = 0
    """How many replies had to be read for an option or a label. Each rotation and wording is one."""
    unread: int = 0
    """Those of the replies in which none could be read. They count as wrong, and each item has its own `unread`."""
    example: list[str] = Field(default_factory=list)
    """The first item's requests, in the chat template where the back end knows it. What is scored stands in «»."""
    panels: list[Panel] = Field(default_factory=list)
    """Tables that the metrics and the method have added."""
    terms: dict[str, str] = Field(default_factory=dict)
    """The metrics' glossaries: each term, to a sentence that explains it."""
    cautions: dict[str, str] = Field(default_factory=dict)
    """Each score that should not be believed on this data, to the reason."""
    unreliable: list[str] = Field(default_factory=list)
    """The metrics whose judge does not beat a constant answer, by `calibration`."""
    parts: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    """Columns of the items by which every report splits the scores. Where rows disagree about an item, it counts
    under the first of these values."""
    outdated: list[str] = Field(default_factory=list)
    """The scores that have been corrected since they were written."""

    def label(self, key: str) -> str:
        return self.descriptions[key].label if key in self.descriptions else self.omitted_labels.get(key, key)


def statistics_column(key: str, baseline: str | None = None) -> str:
    return f"baseline.{baseline}.{key}" if baseline else STATISTICS_PREFIX + key


def headline_of(keys: Sequence[str], leading: Sequence[str]) -> str:
    return next((key for key in (*leading, *keys) if key in keys), "")


def write_scores(
    output: Draft,
    items: Sequence[Mapping[str, Any]],
    statistics: Mapping[str, Sequence[Statistics]],
    signatures: Mapping[str, str],
    omitted: Mapping[str, str],
    *,
    split: str,
    descriptions: Mapping[str, Description] | None = None,
    baselines: Mapping[str, Mapping[str, Baseline]] | None = None,
    shared_baselines: Callable[[str], Mapping[str, Baseline]] = lambda key: {},
    average_languages: bool = False,
    **summarised: Any,
) -> None:
    """Items have a unique `id`, `language`, `text`, `gold`, `prediction` and `pictures` (files of the data artifact).

    They may have further columns, a `verdict`, and a `group` that items share when they are not independent.
    With `average_languages`, a score is the mean of the languages' scores. `baselines` are by metric, then by name.
    The shared ones are read a metric at a time, which bounds memory. Descriptions default to the registered metrics'.
    `summarised` are other fields of the Summary.
    """
    ids = sorted(item["id"] for item in items)
    if len(set(ids)) < len(ids):
        raise ValueError("items are paired by id, so ids must be unique")
    descriptions = descriptions or {key: METRICS[key].description for key in statistics}
    strata = [item["language"] for item in items] if average_languages else None
    names = dict.fromkeys(name for item in items for name in item)
    columns = {name: pa.array([item.get(name) for item in items]) for name in names}
    summaries: dict[str, BaselineSummary] = {}
    for key, description in descriptions.items():
        columns[statistics_column(key)] = pa.array(statistics[key], STATISTICS_TYPE)
        for name, baseline in {**shared_baselines(key), **(baselines or {}).get(key, {})}.items():
            if any(baseline.statistics):
                columns[statistics_column(key, name)] = pa.array(baseline.statistics, STATISTICS_TYPE)
                first = BaselineSummary(meaning=baseline.meaning, ignores_input=baseline.ignores_input)
                summaries.setdefault(name, first).scores[key] = description.value(baseline.statistics, strata)
    pq.write_table(pa.table(columns), output.folder / ITEMS_FILE)
    scores = {key: one.value(statistics[key], strata) for key, one in descriptions.items() if any(statistics[key])}
    leading = [key for key in descriptions if key in METRICS and METRICS[key].leads]
    summary = Summary(
        split=split,
        items=len(items),
        items_hash=digest(ids),
        scores=scores,
        coverage={key: coverage(statistics[key]) for key in descriptions},
        signatures={key: signatures[key] + ("|mean of languages" if average_languages else "") for key in descriptions},
        omitted=dict(omitted),
        average_languages=average_languages,
        descriptions=dict(descriptions),
        baselines=summaries,
        **{"headline": headline_of(list(descriptions), leading)} | summarised,
    )
    output.meta.update(summary.model_dump(mode="json"))


def read_summary(store: Store, key: str) -> Summary:
    """Of a score artifact that any release wrote. Runs no user's plug-in."""
    return Summary.model_validate(migrate.summary(store, _manifest(store, key)))


def added_columns(store: Store, key: str) -> dict[str, pa.Array]:
    """What an older score's items lack or have wrong, in the order of their ids."""
    return migrate.added_columns(store, _manifest(store, key))


def read_items(store: Store, key: str) -> pa.Table:
    """A score artifact's items in the order of their ids, whichever release wrote it."""
    table = pq.read_table(store.open(key) / ITEMS_FILE).sort_by("id")
    return pa.table(dict(zip(table.column_names, table.columns, strict=True)) | added_columns(store, key))


def _manifest(store: Store, key: str) -> Manifest:
    manifest = store.manifest(key)
    if manifest is None:
        raise DamagedArtifactError(f"artifact {key} is missing from the store; `idiomgrid run` makes it again")
    return manifest
