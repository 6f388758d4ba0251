"""Scores a cell's orders, or anyone's submission."""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from idiomgrid.data.admire import SENSES, Question
from idiomgrid.data.admire_submissions import read_gold, read_submission
from idiomgrid.data.stored import StoredData
from idiomgrid.errors import InputError, suggest
from idiomgrid.metrics.ranking import RANKING, SIGNATURES
from idiomgrid.spec.data import Data
from idiomgrid.spec.scoring import Scoring
from idiomgrid.store.steps import Job
from idiomgrid.tasks.admire.orders import read_orders, stored_data
from idiomgrid.tasks.admire.settings import RankingScore


def wanted_metrics(scoring: Scoring) -> tuple[str, ...]:
    if unknown := [key for key in scoring.metrics or () if key not in RANKING]:
        raise InputError(*(f"admire has no metric {key!r}; {suggest(key, RANKING)}" for key in unknown))
    return scoring.metrics or tuple(RANKING)


def score_files(gold: Path, predictions: Path, scoring: Scoring, data: Data | None = None) -> dict[str, float]:
    """Each metric over all rows, and as `<metric>_<sense>` over the rows of each sense that gold names."""
    keys = wanted_metrics(scoring)
    truths = read_gold(gold)
    answers = list(zip(read_submission(predictions, truths), truths, strict=True))
    parts = {"": answers} | {f"_{sense}": [one for one in answers if one[1].sense == sense] for sense in SENSES}
    return {
        key + suffix: fmean(RANKING[key](order, truth.order) for order, truth in part)
        for suffix, part in parts.items()
        for key in keys
        if part
    }


def score(job: Job[RankingScore]) -> None:
    from idiomgrid.metrics.stored import write_scores

    data, orders = stored_data(job), read_orders(job.input("predictions"))
    ranked = [(row, orders[row.id]) for row in data.records if row.id in orders]
    items = [
        {
            "id": row.id,
            "language": row.language,
            "text": f"{row.compound}: {row.sentence}",
            "sense": row.sense,
            "group": row.group,
            "gold": _shown(data, row, row.order or ()),
            "prediction": _shown(data, row, order or ()),
            "pictures": [data.picture(one.picture).name for one in row.candidates if one.picture],
        }
        for row, order in ranked
    ]
    keys = job.settings.metrics
    statistics = {
        key: [[RANKING[key](order, row.order or ())] if order else None for row, order in ranked] for key in keys
    }
    write_scores(
        job.output,
        items,
        statistics,
        SIGNATURES,
        {},
        split=job.settings.split,
        notes=job.settings.notes,
        average_languages=all(row.part == "admire2" for row, _ in ranked),
    )


def _shown(data: StoredData[Question], row: Question, order: Sequence[str]) -> list[str]:
    """The stored files of the pictures or, for data without pictures, their names."""
    files = {one.name: data.picture(one.picture).name for one in row.candidates if one.picture}
    return [files.get(name, name) for name in order]
