"""MLflow's own application, with one more page that opens a leaderboard.

MLflow applies a shared view only until the page is reloaded, and otherwise shows the columns that the browser has
saved. So that page saves the view there, which only a page from MLflow's own address can do.
A link to one of our views leads through it.
"""

import os
from importlib import resources
from pathlib import Path
from typing import Any

OPENING_PAGE = "/leaderboard"
STORE_VARIABLE, ARTIFACTS_VARIABLE = "IDIOMGRID_MLFLOW_STORE", "IDIOMGRID_MLFLOW_ARTIFACTS"
_THROUGH_OPENING_PAGE = """<script>
for (const event of ["DOMContentLoaded", "hashchange"]) addEventListener(event, () => {
  if (/viewStateShareKey=idiomgrid-/.test(location.hash)) location.replace(`leaderboard${location.hash}`);
});
</script>"""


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
    index = Path(str(inner.static_folder), "index.html").read_text(encoding="utf-8")
    index = index.replace("<head>", f"<head>{_THROUGH_OPENING_PAGE}", 1)
    app.router.routes.insert(0, Route("/", lambda _: HTMLResponse(index)))
    return app
