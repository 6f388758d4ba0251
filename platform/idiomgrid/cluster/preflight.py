"""Checks, before anything runs, that the cluster can do what is asked of it."""

import uuid
from collections.abc import Sequence

from idiomgrid.cluster.resources import live_nodes, nodes_blind_to, shortfall
from idiomgrid.cluster.runner import Order
from idiomgrid.errors import InputError
from idiomgrid.store.artifacts import Store


def check_cluster(orders: Sequence[Order], store: Store) -> None:
    nodes = live_nodes()
    problems: dict[str, str] = {}
    for order in orders:
        if order.step.runs_on != "driver" and (lack := shortfall(order.resources, nodes)):
            problems.setdefault(lack, f"{order.label} {lack}")
    probe = f"probes/{uuid.uuid4().hex}"
    store.files.write(probe, b"")
    try:
        if blind := nodes_blind_to(store, probe):
            problems["store"] = (
                f"the store {store.files.location} cannot be seen from {', '.join(blind)}. Give --out a folder that "
                "every node shares, or an s3:// URI for which every node has credentials"
            )
    finally:
        store.files.remove(probe)
    if problems:
        raise InputError(*problems.values())
