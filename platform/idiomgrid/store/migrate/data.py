"""The splits and the orders of rows in which older releases stored data."""

from collections.abc import Iterator, Sequence

from idiomgrid.store.manifests import StoreReader
from idiomgrid.store.migrate.reading import stored_column

KEPT_SPLITS = {
    1: "this store holds the data as idiomgrid 0.1 split or sampled it, and keeps to that, so that nothing is trained "
    "again; --set data.split_version=3 keeps near-duplicates in one split, and spreads a sample over more idioms",
    2: "this store holds the data as idiomgrid 0.2 split or sampled it, and keeps to that, so that nothing is trained "
    "again; --set data.split_version=3 gives the same split whatever the files and pictures are named",
}
"""What a user is told, for each older `data.split_version` that a store may hold."""


def has_used(store: StoreReader, key: str) -> bool:
    """Whether data was once imported under this key. It may have been deleted, and its cells kept."""
    cells = (store.files.read(f"cells/{name}") or b"" for name in store.files.names("cells"))
    return key in store.files.names("artifacts") or any(key.encode() in cell for cell in cells)


def possible_orders(store: StoreReader, ids: Sequence[str]) -> Iterator[list[str]]:
    """The orders in which a store may hold the records with these ids, the given one first.

    Records are now sorted by id. 0e3d074 kept a file's order of rows, on which the data's key depends.
    """
    in_order = sorted(ids)
    yield list(ids)
    yield in_order
    for key in store.files.names("artifacts"):
        manifest = store.manifest(key) if key.startswith("data-") else None
        stored = stored_column(store, manifest, "records", "id") if manifest else []
        if sorted(stored) == in_order:
            yield stored
