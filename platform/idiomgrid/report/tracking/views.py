"""Saved views, so that MLflow opens on a leaderboard with its columns chosen and its rows in order."""

import json
from collections.abc import Sequence

from idiomgrid.report.leaderboard import HEADLINES
from idiomgrid.report.results import Result
from idiomgrid.report.rows import grouped
from idiomgrid.report.tracking.contents import ranking

VIEW_TAG = "mlflow.sharedViewState."
MAIN_VIEW = "leaderboard"
PAGE = "report.html"
RUN_NAME = "attributes.`Run Name`"


def view_address(experiment: str, view: str = MAIN_VIEW) -> str:
    return f"#/experiments/{experiment}/runs?viewStateShareKey={view}&workflowType=machine_learning"


def experiment_tags(experiment: str, page_run: str, results: Sequence[Result]) -> dict[str, str]:
    """A view for each set of runs that may be ranked together. The main view is that of the newest."""
    rankings = {ranking(alike[0]): alike[0] for alike in grouped(reversed(results), ranking)}
    views = {name: _view(result, alone=len(rankings) == 1) for name, result in rankings.items()}
    links = [f"[Full report](#/experiments/{experiment}/runs/{page_run}/artifacts/{PAGE})"]
    for name in list(views)[:20]:
        links.append(f"[Leaderboard{f' {name}' * (len(views) > 1)}]({view_address(experiment, name)})")
    views[MAIN_VIEW] = next(iter(views.values()))
    return {"mlflow.note.content": " · ".join(links)} | {VIEW_TAG + name: view for name, view in views.items()}


def _view(result: Result, *, alone: bool) -> str:
    keys = list(result.summary.signatures)
    headline = next(key for key in (*HEADLINES, *keys) if key in keys)
    columns = [f"metrics.`{key}`" for key in dict.fromkeys([headline, *keys])]
    columns += ["tags.`tone_judge`"] * bool(result.summary.calibration)
    return json.dumps(
        {
            "searchFilter": "" if alone else f"tags.ranking = '{ranking(result)}'",
            "orderByKey": f"metrics.`{headline}`",
            "orderByAsc": False,
            "selectedColumns": columns,
            "columnOrder": [RUN_NAME, *columns],
            "columnWidths": {RUN_NAME: 350} | dict.fromkeys(columns, 95),
        }
    )
