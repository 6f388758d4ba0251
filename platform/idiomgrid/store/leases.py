"""A running job says which artifacts it needs, so that `store remove` and `store clean` leave them."""

import json
import time
import uuid
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager

from idiomgrid.store.artifacts import Store

LEASE_SECONDS = 300
"""A lease that was not renewed for this long is that of a job that was killed."""
_FOLDER = "leases"


@contextmanager
def holding(store: Store, keys: Collection[str]) -> Iterator[None]:
    """Keeps these artifacts from being deleted until the block ends."""

    def lease() -> bytes:
        return json.dumps({"renewed": time.time(), "keys": sorted(keys)}).encode()

    with ExitStack() as stack:
        with store.files.lock(_FOLDER):
            stack.enter_context(store.files.renewing(f"{_FOLDER}/{uuid.uuid4().hex}.json", lease))
        yield


def leased_keys(store: Store) -> set[str]:
    """What running jobs need at this moment. It writes nothing."""
    keys = set()
    for name in store.files.names(_FOLDER):
        content = store.files.read(f"{_FOLDER}/{name}")
        lease = json.loads(content) if content else None
        if lease and time.time() - lease["renewed"] < LEASE_SECONDS:
            keys.update(lease["keys"])
    return keys


@contextmanager
def held_keys(store: Store) -> Iterator[set[str]]:
    """What running jobs need. No job starts until the block ends."""
    with store.files.lock(_FOLDER):
        yield leased_keys(store)
