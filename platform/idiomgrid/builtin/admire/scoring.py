"""Scores a cell's orders, or anyone's submission."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from idiomgrid.builtin.admire.ranker import read_orders, stored_data
from idiomgrid.builtin.admire.records import SENSES, RankingItem
from idiomgrid.builtin.admire.rows import EXPOSURES, RankerPrediction, RankerTraining, rows_of, seen_rows
from idiomgrid.builtin.admire.submissions import read_gold, read_submission
from idiomgrid.data.splits import Partition
from idiomgrid.engine.scoring.files import Scores, score_answers
from idiomgrid.engine.scoring.steps import Scored
from idiomgrid.engine.scoring.stored import ITEMS_FILE, Summary, statistics_column
from idiomgrid.spec.data import Data
from idiomgrid.spec.scoring import Scoring
from idiomgrid.store.records import StoredData
from idiomgrid.store.steps import Job


def score_submission(metrics: Sequence[str], gold: Path, submission: Path, scoring: Scoring, data: Data) -> Scores:
    """Each metric over all rows, and as `<metric>_<sense>` over the rows of each sense that gold names."""
    warnings: list[str] = []
    truths = read_gold(gold, data, warnings)
    orders = read_submission(submission, truths)
    scores = score_answers(metrics, truths, orders, scoring)
    scores.warnings += warnings
    for sense in SENSES:
        places = [place for place, truth in enumerate(truths) if truth.sense == sense]
        if places:
            part = score_answers(metrics, [truths[at] for at in places], [orders[at] for at in places], scoring)
            scores |= {f"{key}_{sense}": value for key, value in part.items()}
    return scores


def score(job: Job[Scored]) -> None:
    from idiomgrid.engine.scoring.work import write

    data, orders, predictions = stored_data(job), read_orders(job.input("predictions")), job.step.inputs["predictions"]
    seen: dict[str, int] = {}
    if isinstance(predictions.settings, RankerPrediction):
        trainings = (step.settings for step in predictions.inputs.values())
        trained = next((one.rows for one in trainings if isinstance(one, RankerTraining)), None)
        seen = seen_rows(data.records, trained, predictions.settings, lambda name: data.picture(name).name)
    evaluated = [row for row in data.records if row.id in orders]
    items = [
        {
            "id": row.id,
            "language": row.language,
            "text": f"{row.compound}: {row.sentence}",
            "sense": row.sense,
            "seen": EXPOSURES[seen[row.id]] if seen else "unknown",
            "group": row.group,
            "gold": _shown(data, row, row.order or ()),
            "prediction": _shown(data, row, orders[row.id] or ()),
            "pictures": [data.picture(one.picture).name for one in row.candidates if one.picture],
        }
        for row in evaluated
    ]
    # The baselines learn from the same rows whatever the ranker, so that a board has one floor.
    others = [row for row in rows_of(data.records, ("train", "dev")) if row.id not in orders]
    average_languages = all(row.part == "admire2" for row in evaluated)
    parts = {"sense": (), "seen": EXPOSURES[::-1]}
    write(job, [Partition(None, others, [], evaluated)], items, average_languages=average_languages, parts_shown=parts)
    job.output.meta["notes"] += _seen_and_unseen(job)


def _shown(data: StoredData[RankingItem], row: RankingItem, order: Sequence[str]) -> list[str]:
    """The stored files of the pictures or, for data without pictures, their names."""
    files = {one.name: data.picture(one.picture).name for one in row.candidates if one.picture}
    return [files.get(name, name) for name in order]


def _seen_and_unseen(job: Job[Scored]) -> Iterator[str]:
    """The headline score of each kind of row, where any was seen."""
    summary = Summary.model_validate(job.output.meta)
    description, column = summary.descriptions[summary.headline], statistics_column(summary.headline)
    parts: dict[str, list[dict[str, Any]]] = {}
    for item in pq.read_table(job.output.folder / ITEMS_FILE, columns=["seen", "language", column]).to_pylist():
        parts.setdefault(item["seen"], []).append(item)
    if not parts.keys() - {"unseen", "unknown"}:
        return
    scores = []
    for name, items in sorted(parts.items()):
        strata = [item["language"] for item in items] if summary.average_languages else None
        value = description.value([item[column] for item in items], strata)
        scores.append(f"{value:.{description.decimals}f} on {len(items)} ({name})")
    yield f"{description.label} is {', '.join(scores)}; see `report --by seen`"
