"""Hosts the judges for as long as this process wants them: for one run, or for `idiomgrid serve`."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from idiomgrid.cluster.connection import connect
from idiomgrid.cluster.replicas import deployed, with_replicas
from idiomgrid.errors import InputError
from idiomgrid.judges.engines import load_engine
from idiomgrid.judges.guard import token_for
from idiomgrid.judges.server import bound_socket, running
from idiomgrid.judges.service import Service
from idiomgrid.judges.verdicts import Engine
from idiomgrid.pipeline.preflight import writable_store
from idiomgrid.pipeline.revisions import Revisions
from idiomgrid.spec.judges import Judges, Role
from idiomgrid.spec.scoring import Scoring


@contextmanager
def hosted(judges: Judges, scoring: Scoring | None = None, host: str = "127.0.0.1", port: int = 0) -> Iterator[str]:
    """Gives the service's URL once the judges are ready, and frees them on exit. Port 0 is any free one.

    The routes are served from this process, and the models from Ray Serve replicas.
    """
    token = token_for(host, judges)
    with ExitStack() as stack:
        listener = stack.enter_context(bound_socket(host, port))
        engines, is_ready = endpoint_engines(judges), lambda: True
        if with_replicas(judges):
            stack.enter_context(connect())
            remote, is_ready = stack.enter_context(deployed(judges))
            engines |= remote
        yield stack.enter_context(
            running(Service(judges, scoring or Scoring(), engines, is_ready).app(token), listener)
        )


def endpoint_engines(judges: Judges) -> dict[Role, Engine]:
    """These only make requests, so they need no replica, and their keys stay in this process."""
    elsewhere = with_replicas(judges)
    return {role: load_engine(role, judge) for role, judge in judges.by_role.items() if role not in elsewhere}


def pinned(judges: Judges, store: str) -> Judges:
    """With the revisions that a run on this store would ask for."""
    revisions = Revisions(writable_store(store), ask_hub=True)
    judges = revisions.pin(judges)
    if revisions.problems:
        raise InputError(*revisions.problems)
    return judges
