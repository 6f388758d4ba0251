"""Makes steps of the work that a plug-in describes."""

from collections.abc import Callable, Mapping
from typing import Any

from idiomgrid.api.work import Features, Fitting, Work
from idiomgrid.errors import InputError
from idiomgrid.store.steps import Kind, Step


def work_step(work: Work, data: Mapping[str, Step]) -> Step:
    """The step that does some work, after the steps of its inputs. Each of them also reads the `data` steps."""
    inputs = {**data, **{name: work_step(source, data) for name, source in work.inputs.items()}}
    kind: Kind = "encode" if isinstance(work, Features) else "train" if isinstance(work, Fitting) else "predict"
    heavy = "trainers" if kind == "train" else "worker"
    runs_on: Any = "driver" if work.light else heavy
    return Step(kind, work.name, function_name(work.function), work.settings, inputs, runs_on=runs_on)


def function_name(function: Callable[..., Any]) -> str:
    """`module:function`, by which a worker finds it."""
    if "<" in function.__qualname__:
        raise InputError(f"{function.__qualname__} must be a function at the top level of its file")
    return f"{function.__module__}:{function.__qualname__}"
