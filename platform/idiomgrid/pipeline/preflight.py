"""Checks, before anything runs, the store, the data and the models."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import chain

from idiomgrid.errors import InputError, StepError
from idiomgrid.judges.client import check_service
from idiomgrid.models.endpoint.http import api_key
from idiomgrid.pipeline.plan import PlannedCell, discard_damaged, judges_of, missing_steps, steps_of
from idiomgrid.pipeline.revisions import reach
from idiomgrid.spec.base import checkpoints_in
from idiomgrid.spec.endpoint import Endpoint
from idiomgrid.store.artifacts import Store
from idiomgrid.store.curves import read_curve
from idiomgrid.store.steps import Step


def writable_store(location: str) -> Store:
    try:
        store = Store(location)
        store.initialise()
    except OSError as error:
        raise InputError(f"{location}: the store cannot be written: {error}") from None
    return store


def _repair(steps: Iterable[Step], store: Store) -> None:
    """Checks these steps' loss curves, and writes down what they cost."""
    for key, kind in {step.key: step.kind for step in steps}.items():
        if kind == "train":
            read_curve(store, key)  # In a bucket, nothing else checks it.
        store.keep_cost(key)  # So that deleting a cache changes no report.


def prepare(cells: Sequence[PlannedCell], store: Store) -> None:
    """Imports the data, and makes sure that the models and services which missing steps need can be had."""
    discard_damaged(cells, store)
    _repair(steps_of(cells), store)
    for planned in cells:
        planned.source.import_into(store)
    missing = list(chain.from_iterable(missing_steps(planned, store) for planned in cells))
    checkpoints = dict.fromkeys(checkpoints_in([step.settings for step in missing]))
    checks: list[Callable[[], object]] = [partial(reach, one) for one in checkpoints if not one.is_local]
    for judges in filter(None, dict.fromkeys(map(judges_of, missing))):
        if judges.url:
            checks.append(partial(check_service, judges.url, judges))
        else:
            checks += [partial(api_key, judge) for judge in judges.by_role.values() if isinstance(judge, Endpoint)]
    problems = []
    for check in checks:
        try:
            check()
        except (InputError, StepError) as error:
            problems.append(str(error))
    if problems:
        raise InputError(*dict.fromkeys(problems))
