"""Makes steps of the work that a plug-in describes."""

from collections.abc import Callable, Mapping
from typing import Any

from idiomgrid.api.work import Fitting, Work
from idiomgrid.errors import InputError
from idiomgrid.store.steps import Kind, Step


def work_step(work: Work, data: Mapping[str, Step]) -> Step:
    """The step that does some work, after the steps of its inputs. Each of them also reads the `data` steps."""
    inputs = {**data, **{name: work_step(source, data) for name, source in work.inputs.items()}}
    kind: Kind = "train" if isinstance(work, Fitting) else "encode"
    runs_on: Any = "trainers" if isinstance(work, Fitting) and work.distributed else "worker"
    if work.light:
        runs_on = "driver"
    return Step(kind, work.name, function_name(work.function), work.settings, inputs, runs_on=runs_on)


def function_name(function: Callable[..., Any]) -> str:
    """`module:function`, by which a worker finds it."""
    if "<" in function.__qualname__:
        raise InputError(f"{function.__qualname__} must be a function at the top level of its file")
    return f"{function.__module__}:{function.__qualname__}"
