"""Hands a task's reader the data that the settings name, and refuses the settings that it ignores."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from pydantic import PrivateAttr

from idiomgrid.data.records import Dataset
from idiomgrid.data.remote import local_copy
from idiomgrid.errors import InputError
from idiomgrid.spec.data import Data

_NOT_THE_READERS = {"path", "train", "name", "about", "url", "checksums", "split_version"}


class _WatchedData(Data):
    """Notes which settings are looked at. Its copies share the notes."""

    _seen: set[str] = PrivateAttr(default_factory=set)

    def __getattribute__(self, name: str) -> Any:
        if name in _FIELDS:
            self._seen.add(name)
        return super().__getattribute__(name)


_FIELDS = frozenset(Data.model_fields)


def read_data(
    read: Callable[..., Dataset[Any]], settings: Data, *, decode_pictures: bool, download: bool = True
) -> Dataset[Any]:
    """`read` is a task's. The records are in their files' order. Without `download`, the Hub is not asked."""
    assert settings.path is not None
    watched = _WatchedData.model_construct(settings.model_fields_set, **dict(settings))
    with local_copy(settings.path, settings, download=download) as copy:
        dataset = read(copy.path, watched, decode_pictures=decode_pictures)
    unseen = _FIELDS - _NOT_THE_READERS - watched._seen
    ignored = [name for name, default in Data() if name in unseen and getattr(settings, name) != default]
    if ignored:
        raise InputError(*(f"data.{name}: has no effect on this task's data; remove it" for name in ignored))
    return replace(dataset, warnings=copy.with_addresses(dataset.warnings))
