"""Defaults that have changed since an older release trained with them. A row that has such a training keeps them."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from idiomgrid.store.manifests import StoreReader


class EarlierDefault(NamedTuple):
    setting: str
    """Its dotted name. It counts as unset while it is None."""
    value: Any
    advice: str
    """What a user is told about a row that keeps it."""


_BY_METHOD = {
    "idiomranker_x": EarlierDefault(
        "admire.idiomranker.negative",
        "hardest",
        "it keeps its stored trainings against the hardest negative, which often collapse; "
        "--set admire.idiomranker.negative=random_then_hardest trains it as a new row would be",
    )
}


def earlier_default(store: StoreReader, method: str, finished: Iterable[str]) -> EarlierDefault | None:
    """The method's changed default, if an older release made any of a row's `finished` artifacts."""
    if method not in _BY_METHOD:
        return None
    manifests = filter(None, map(store.manifest, finished))
    return _BY_METHOD[method] if any(manifest.format <= 2 for manifest in manifests) else None
