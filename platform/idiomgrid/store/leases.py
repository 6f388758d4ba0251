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
    def lease() -> bytes:
        return json.dumps({"renewed": time.time(), "keys": sorted(keys)}).encode()

    with ExitStack() as stack:
        with store.files.lock(_FOLDER):
            stack.enter_context(store.files.renewing(f"{_FOLDER}/{uuid.uuid4().hex}.json", lease))
        yield


@contextmanager
def held_keys(store: Store) -> Iterator[set[str]]:
    """What running jobs need. No job starts until the block ends."""
    with store.files.lock(_FOLDER):
        contents = (store.files.read(f"{_FOLDER}/{name}") for name in store.files.names(_FOLDER))
        leases = [json.loads(content) for content in contents if content]
        yield {key for lease in leases if time.time() - lease["renewed"] < LEASE_SECONDS for key in lease["keys"]}
