"""Saved views, so that MLflow opens on a leaderboard with its columns chosen, its rows in order and the loss first."""

import json
from collections.abc import Sequence
from typing import Any

from idiomgrid.report.identity import grouped
from idiomgrid.report.results import Result
from idiomgrid.report.tracking.contents import ranking

VIEW_TAG = "mlflow.sharedViewState."
MAIN_VIEW = "leaderboard"
PAGE = "report.html"
RUN_NAME = "attributes.`Run Name`"


def view_address(experiment: str, view: str | None = MAIN_VIEW) -> str:
    """Without a view, the browser's own is shown."""
    shared = f"viewStateShareKey={view}&" if view else ""
    return f"#/experiments/{experiment}/runs?{shared}workflowType=machine_learning"


def experiment_tags(experiment: str, page_run: str, results: Sequence[Result], losses: Sequence[str]) -> dict[str, str]:
    """A view for each set of runs that may be ranked together. The main view is of the one that ran last."""
    newest_first = sorted(results, key=lambda result: -result.last_run)
    rankings = {ranking(alike[0]): alike[0] for alike in grouped(newest_first, ranking)}
    views = {name: _view(result, losses, alone=len(rankings) == 1) for name, result in rankings.items()}
    links = [f"[Full report](#/experiments/{experiment}/runs/{page_run}/artifacts/{PAGE})"]
    for name in list(views)[:20]:
        links.append(f"[Leaderboard{f' {name}' * (len(views) > 1)}]({view_address(experiment, name)})")
    views[MAIN_VIEW] = next(iter(views.values()))
    return {"mlflow.note.content": " · ".join(links)} | {VIEW_TAG + name: view for name, view in views.items()}


def _view(result: Result, losses: Sequence[str], *, alone: bool) -> str:
    summary, headline = result.summary, result.summary.headline
    floored = any(baseline.ignores_input and headline in baseline.scores for baseline in summary.baselines.values())
    columns = [f"metrics.`{headline}`", *[f"metrics.`floor/{headline}`", "tags.`above_floor`"] * floored]
    columns += ["tags.`warnings`", "tags.`sample`"]
    columns += [f"metrics.`{key}`" for key in list(summary.signatures)[:30] if key != headline]
    columns += ["tags.`tone_judge`"] * bool(summary.calibration)
    view = {
        "searchFilter": "" if alone else f"tags.ranking = '{ranking(result)}'",
        "orderByKey": f"metrics.`{headline}`",
        "orderByAsc": not summary.descriptions[headline].higher_is_better,
        "selectedColumns": columns,
        "columnOrder": [RUN_NAME, *columns],
        "columnWidths": {RUN_NAME: 350} | dict.fromkeys(columns, 105),
    }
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
