"""Saved views, so that MLflow opens on a leaderboard with its columns chosen, its rows in order and the loss first."""

import json
import re
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from idiomgrid.report.identity import grouped
from idiomgrid.report.naming import set_name, short_name, slug, unique
from idiomgrid.report.results import Result
from idiomgrid.report.tracking.contents import judge_tag, ranking

VIEW_TAG = "mlflow.sharedViewState.idiomgrid-"
MAIN_VIEW = "leaderboard"
OPENING_TAG = "idiomgrid.opening"
LONGEST_NOTE = 5000
PAGE = "report.html"
RUN_NAME = "attributes.`Run Name`"


def _address(experiment: str, view: str) -> str:
    return f"#/experiments/{experiment}/runs?viewStateShareKey=idiomgrid-{view}&workflowType=machine_learning"


def experiment_tags(
    experiment: str, page_run: str, results: Sequence[Result], losses: Sequence[str], *, has_overview: bool
) -> dict[str, str]:
    """A view for each set of runs that may be ranked together, named by test set. A suite opens on its overview."""
    rankings = [max(alike, key=lambda one: one.last_run) for alike in grouped(results, ranking)]
    keys = unique([MAIN_VIEW, *(slug(short_name(result.record)) for result in rankings)])[1:]
    views = {key: _view(result, losses, alone=len(keys) == 1) for key, result in zip(keys, rankings, strict=True)}
    page = f"#/experiments/{experiment}/runs/{page_run}/artifacts/{PAGE}?workflowType=machine_learning"
    links = {"Overview" if has_overview else "Full report": page}
    for key, result in zip(keys, rankings, strict=True):
        name = re.sub(r"[^\w (),.-]", " ", set_name(result.record)) if len(keys) > 1 else "Leaderboard"
        links[f"{name}, {result.summary.items:,} items ({key})" if name in links else name] = _address(experiment, key)
    # MLflow refuses a longer description.
    texts = accumulate((f"[{name}]({address})" for name, address in links.items()), "{} · {}".format)
    *_, note = (text for text in texts if len(text) < LONGEST_NOTE)
    # A later run on a sample does not take the place of the full one.
    newest = max(rankings, key=lambda one: (not (one.record.data and one.record.data.sampled_from), one.last_run))
    views[MAIN_VIEW] = _all_sets() if has_overview else views[keys[rankings.index(newest)]]
    tags = {"mlflow.note.content": note, OPENING_TAG: page if has_overview else _address(experiment, MAIN_VIEW)}
    return tags | {VIEW_TAG + name: view for name, view in views.items()}


def _layout(columns: Sequence[str], order: str, *, ascending: bool, width: int) -> dict[str, Any]:
    return {
        "searchFilter": "",
        "orderByKey": order,
        "orderByAsc": ascending,
        "selectedColumns": columns,
        "columnOrder": [RUN_NAME, *columns],
        "columnWidths": {RUN_NAME: 350} | dict.fromkeys(columns, width),
    }


def _all_sets() -> str:
    columns = [f"tags.`{name}`" for name in ("test_set", "score", "above_floor", "sample", "warnings")]
    return json.dumps(_layout(columns, columns[0], ascending=True, width=220))


def _view(result: Result, losses: Sequence[str], *, alone: bool) -> str:
    summary, headline = result.summary, result.summary.headline
    floored = any(baseline.ignores_input and headline in baseline.scores for baseline in summary.baselines.values())
    columns = [f"metrics.`{headline}`"]
    if floored:
        columns += [f"metrics.`floor/{headline}`", "tags.`above_floor`"]
    columns += ["tags.`warnings`", "tags.`sample`"]
    columns += [f"metrics.`{key}`" for key in list(summary.signatures)[:30] if key != headline]
    if summary.calibration:
        columns.append(f"tags.`{judge_tag(summary.calibration)}`")
    view = _layout(columns, columns[0], ascending=not summary.descriptions[headline].higher_is_better, width=105)
    view["searchFilter"] = "" if alone else f"tags.ranking = '{ranking(result)}'"
    return json.dumps(view | _charts(losses), separators=(",", ":"))


def _charts(losses: Sequence[str]) -> dict[str, Any]:
    """MLflow adds a chart for every other figure after these."""
    if not losses:
        return {}
    axes = {"xAxisKey": "step", "scaleType": "linear", "xAxisScaleType": "linear", "lineSmoothness": 0}
    charts = [
        {"type": "LINE", "uuid": name, "metricKey": name, "metricSectionId": "loss", "runsCountToCompare": 10}
        | {"deleted": False, "isGenerated": True, "useGlobalXaxisKey": True, "useGlobalLineSmoothing": True, **axes}
        for name in losses[:4]
    ]
    section = {"uuid": "loss", "name": "Loss", "display": True, "isReordered": True, "deleted": False}
    return {"compareRunCharts": charts, "compareRunSections": [section], "isAccordionReordered": True}
