"""The steps that score a cell's predictions. Building them imports no metric library."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from pydantic import Field

from idiomgrid.data.records import Claim, Dataset, Idiom
from idiomgrid.errors import InputError
from idiomgrid.spec.base import UNHASHED, Settings
from idiomgrid.spec.benchmark import Cell
from idiomgrid.spec.scoring import BertScore, Clip, Scoring
from idiomgrid.store.steps import Step
from idiomgrid.tasks.judging import verdict_step
from idiomgrid.tasks.scoring.choice import JUDGE_OF, choose_metrics

__all__ = ["score_step", "score_texts"]


class Scored(Settings):
    task: str
    split: str
    metrics: tuple[str, ...]
    bertscore: BertScore | None
    omitted: Annotated[dict[str, str], UNHASHED] = Field(default_factory=dict)
    notes: Annotated[tuple[str, ...], UNHASHED] = ()


class VisualTerm(Settings):
    split: str
    clip: Clip


def score_step(cell: Cell, data: Step, dataset: Dataset[Any], predictions: Step) -> Step:
    """Only the judges and models that the chosen metrics need become steps."""
    scoring, judges, evaluation = cell.settings.scoring, cell.settings.judges, cell.settings.evaluation
    records = [record for record in dataset.records if record.split == evaluation.split]
    absent = {role: f"judges.{role} is not set" for role in ("tone", "iv") if role not in judges.by_role}
    keys, omitted = choose_metrics(records, scoring, absent)
    inputs = {"data": data, "predictions": predictions}
    for role in judges.by_role:
        if any(JUDGE_OF.get(key) == role for key in keys if key != "iv_visual"):
            inputs[role] = verdict_step(judges, role, data, predictions, evaluation.split)
            inputs[f"gold {role}"] = verdict_step(judges, role, data, None, evaluation.split)
    if {"iv", "iv_visual"} & set(keys):
        inputs["visual"] = Step(
            kind="encode",
            name="visual term",
            work=f"{__name__}.judged:encode_visual_term",
            settings=VisualTerm(split=evaluation.split, clip=scoring.clip),
            inputs={"data": data},
        )
    bertscore = scoring.bertscore if {"bertscore", "iv", "iv_meaning"} & set(keys) else None
    return Step(
        kind="score",
        name="scores",
        work=f"{__name__}.work:score",
        settings=Scored(
            task=cell.settings.task,
            split=evaluation.split,
            metrics=keys,
            bertscore=bertscore,
            omitted=omitted,
            notes=("each item was shown another item's picture",) if evaluation.shuffle_pictures else (),
        ),
        inputs=inputs,
        runs_on="worker" if bertscore else "driver",
    )


def score_texts(
    records: Sequence[Idiom] | Sequence[Claim], predictions: Mapping[str, str], scoring: Scoring
) -> dict[str, float]:
    """The metrics that need no judge, over the records that have a prediction."""
    from idiomgrid.metrics.registry import METRICS
    from idiomgrid.tasks.scoring.texts import text_statistics

    scored = [record for record in records if record.id in predictions]
    advice = "it needs a judge, which runs when predictions are added to a benchmark's leaderboard"
    keys, omitted = choose_metrics(scored, scoring, {"tone": advice, "iv": advice})
    if scoring.metrics and omitted:
        raise InputError(*(f"{key} cannot be scored: {reason}" for key, reason in omitted.items()))
    columns = text_statistics(scored, [predictions[record.id] for record in scored], keys, scoring.bertscore)
    return {key: METRICS[key].value(columns[key]) for key in keys}
