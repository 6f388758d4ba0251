"""Gives one worker all the steps that wait for one model, so that it is loaded once and asked nothing twice."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import cast

from idiomgrid.api.tasks.settings import Inference
from idiomgrid.cluster.assignments import Assignment
from idiomgrid.engine.asking import together

Unfinished = Mapping[str, Assignment]
"""The steps that wait or run, by key."""


def awaits_companions(waiting: Sequence[Assignment], unfinished: Unfinished) -> set[str]:
    """The keys of the models that should not be loaded yet, since a step for them lacks only its data's features."""
    found = set()
    for assignment in waiting:
        if assignment.model_key:
            lacking = {unfinished[key].stage for key in assignment.rests_on if key in unfinished}
            if lacking and lacking <= {"data", "encode"}:
                found.add(assignment.model_key)
    return found


def with_companions(
    chosen: Assignment, waiting: Sequence[Assignment], unfinished: Unfinished, places: int
) -> Assignment:
    """The chosen step, or one that stands for it and for the waiting steps that its model can answer too.

    Args:
        places: How many workers could run at once. Where there are more workers than models, each data set goes to a
            worker of its own, which is quicker than one load.
    """
    if not chosen.model_key:
        return chosen
    companions = [each for each in waiting if (each.model_key, each.resources) == (chosen.model_key, chosen.resources)]
    if places > len({each.model_key for each in unfinished.values() if each.model_key}):
        companions = [each for each in companions if _data_key(each) == _data_key(chosen)]

    ready = [chosen, *(each for each in companions if unfinished.keys().isdisjoint(each.rests_on))]
    # The first step opens the model, and only one that generates has all the settings for that.
    ready.sort(key=lambda each: not cast(Inference, each.step.settings).generates)
    ready_keys = {each.key for each in ready}
    # A metric may ask about the predictions, which are then made a moment before.
    later = [
        each for each in companions if each.key not in ready_keys and each.rests_on & unfinished.keys() <= ready_keys
    ]
    members = (*ready, *later)
    if len(members) == 1:
        return chosen
    return replace(members[-1], step=together([member.step for member in members]), members=members)


def _data_key(assignment: Assignment) -> str:
    return assignment.step.inputs["data"].key
