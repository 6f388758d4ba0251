"""MLflow's own application, with a page that shows our report, and a script that fixes MLflow's page."""

import os
from importlib import resources
from pathlib import Path
from typing import Any

OPENING_PAGE = "/leaderboard"
STORE_VARIABLE, ARTIFACTS_VARIABLE = "IDIOMGRID_MLFLOW_STORE", "IDIOMGRID_MLFLOW_ARTIFACTS"


def create_app() -> Any:
    from mlflow.server import constants
    from starlette.responses import HTMLResponse
    from starlette.routing import Route

    # As `mlflow server` would, which has no option for another page.
    os.environ[constants.BACKEND_STORE_URI_ENV_VAR] = os.environ[STORE_VARIABLE]
    os.environ[constants.ARTIFACT_ROOT_ENV_VAR] = os.environ[ARTIFACTS_VARIABLE]
    from mlflow.server import app as inner
    from mlflow.server.fastapi_app import app

    page = resources.files(__package__).joinpath("opening.html").read_text(encoding="utf-8")
    app.router.routes.insert(0, Route(OPENING_PAGE, lambda _: HTMLResponse(page)))
    fixes = resources.files(__package__).joinpath("fixes.js").read_text(encoding="utf-8")
    index = Path(str(inner.static_folder), "index.html").read_text(encoding="utf-8")
    index = index.replace("<head>", f"<head><script>{fixes}</script>", 1)
    app.router.routes.insert(0, Route("/", lambda _: HTMLResponse(index)))
    return app
