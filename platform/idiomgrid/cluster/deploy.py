"""The judges as a Serve application that outlives any job, for `serve deploy clusters/judges.yaml`."""

from functools import partial
from tempfile import TemporaryDirectory
from typing import Any

from fastapi import FastAPI
from pydantic import Field
from ray import serve
from ray.serve.context import _get_global_client

from idiomgrid.cluster.replicas import Handle, are_ready, deployment
from idiomgrid.cluster.serve import engines_of, hosting_of, on_replicas, pinned
from idiomgrid.judges.contract import MAX_PENDING_ITEMS
from idiomgrid.judges.guard import token_for
from idiomgrid.judges.service import Service
from idiomgrid.pipeline.grid import Grid, find_document
from idiomgrid.plugins import PluginFiles
from idiomgrid.spec.base import Overrides, Settings
from idiomgrid.spec.judges import Judges
from idiomgrid.spec.scoring import Scoring


class Arguments(Settings):
    benchmark: str = "quickstart"
    set: Overrides = Field(default_factory=dict)


@serve.deployment(
    name="routes",
    ray_actor_options={"num_cpus": 0},
    # More than the service admits, so that its own refusal comes before Serve's queue.
    max_ongoing_requests=2 * MAX_PENDING_ITEMS,
    max_constructor_retry_count=1,
)
@serve.ingress()
class Routes:
    def __init__(self, plugins: PluginFiles, judges: Judges, scoring: Scoring, handles: dict[str, Any]) -> None:
        # Serve has no public way to ask where its proxy listens.
        self._token = token_for(_get_global_client().http_config.host or "", judges)
        engines = engines_of(judges, {name: Handle(handle) for name, handle in handles.items()})
        self._service = Service(judges, scoring, engines, partial(are_ready, [serve.get_replica_context().app_name]))

    def __serve_build_asgi_app__(self) -> FastAPI:
        return self._service.app(self._token)


def application(arguments: Arguments) -> Any:
    grid = Grid(find_document(arguments.benchmark), arguments.set)
    benchmark = grid.settings()
    with TemporaryDirectory() as pins:
        judges = pinned(benchmark.judges, pins)
    models = [hosting_of(group, grid.plugins) for group in on_replicas(judges)]
    handles = {model.name: deployment(model) for model in models}
    return Routes.bind(grid.plugins, judges, benchmark.scoring, handles)  # type: ignore[attr-defined]
