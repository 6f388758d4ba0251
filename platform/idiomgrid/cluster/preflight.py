"""Checks, before anything runs, that the cluster can do what is asked of it."""

import uuid
from collections.abc import Sequence

from idiomgrid.cluster.connection import is_embedded
from idiomgrid.cluster.resources import live_nodes, nodes_blind_to, shortfall
from idiomgrid.cluster.runner import Assignment
from idiomgrid.errors import InputError
from idiomgrid.store.artifacts import Store


def check_cluster(assignments: Sequence[Assignment], store: Store) -> None:
    nodes = live_nodes()
    problems: dict[str, str] = {}
    for assignment in assignments:
        if assignment.step.runs_on != "driver" and (lack := shortfall(assignment.resources, nodes)):
            problems.setdefault(lack, f"{assignment.label} {lack}")
    # Judges start last, so what they lack would otherwise show only after all the training.
    for judges, may_grow in {(each.judges, each.resources.wait_for_nodes) for each in assignments if each.judges}:
        from idiomgrid.cluster.serve import judge_problems

        problems |= {problem: problem for problem in judge_problems(judges, may_grow)}
    probe = f"probes/{uuid.uuid4().hex}"
    store.files.write(probe, b"")
    try:
        if not is_embedded() and (blind := nodes_blind_to(store.files, probe)):
            problems["store"] = (
                f"the store {store.files.location} cannot be seen from {', '.join(blind)}. Give --out a folder that "
                "every node shares, or an s3:// URI for which every node has credentials"
            )
    finally:
        store.files.remove(probe)
    if problems:
        raise InputError(*problems.values())
