"""Verdicts and endpoints' answers, kept in the store as they arrive, so that nothing is asked twice.

A cache is a folder of JSON files, each of which maps keys to entries. A file is written whole under a name of its own
and never changed, so jobs cannot clash and a kill harms none. Small files are packed by writing their entries to a new
one before they are removed.
"""

import asyncio
import json
import uuid
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, Generic, NamedTuple, TypeVar

from pydantic import BaseModel, TypeAdapter, ValidationError

from idiomgrid.store.files import Files

T = TypeVar("T", bound=BaseModel)

CACHE_FOLDERS = ("answers", "verdicts")
"""Each holds one cache for each endpoint or judge, with its settings."""
SMALL_BYTES = 4 * 2**20
MOST_SMALL_FILES = 16
_THREADS = 16


class Cache(Generic[T]):
    """The entries of one cache, as instances of a type."""

    def __init__(self, files: Files, folder: str, entry_type: type[T], rank: Callable[[T], Any] = lambda _: 0) -> None:
        """Of two entries under one key, the one of higher rank counts."""
        self._files, self._folder, self._rank = files, folder, rank
        self._batch: TypeAdapter[dict[str, T]] = TypeAdapter(dict[str, entry_type])  # type: ignore[valid-type]
        self._unwritten: dict[str, T] = {}
        self._writing = asyncio.Lock()
        self._own_files: defaultdict[int, dict[str, dict[str, T]]] = defaultdict(dict)
        """The small files that `add` has written, with their entries, by how often those have been packed."""

    def find(self, keys: Collection[str]) -> dict[str, T]:
        """Reads the whole folder, so ask for all keys at once. Many small files are packed, to be read only once."""
        wanted, seen = set(keys), set[str]()
        found: dict[str, T] = {}
        for group in _read_groups(self._files, self._folder, seen):
            entries = self._parsed(group.contents)
            self._merge(found, {key: entry for key, entry in entries.items() if key in wanted})
            if group.is_worth_packing:
                seen.add(_write(self._files, self._folder, self._batch.dump_json(entries)))
                _remove(self._files, self._folder, group.names)
        return found

    async def add(self, entries: Mapping[str, T]) -> None:
        """Returns once they are stored. All that arrives during one write shares the next."""
        self._unwritten |= entries
        async with self._writing:
            batch, self._unwritten = self._unwritten, {}
            if batch:
                await asyncio.to_thread(self._store, batch)

    def _store(self, batch: dict[str, T]) -> None:
        """Writes one file, which also takes in this writer's earlier ones whenever enough of one size have gathered.

        That is like a carry in counting: a million answers leave under a hundred files, and none is written often.
        """
        level, replaced = 0, list[str]()
        while len(self._own_files[level]) >= MOST_SMALL_FILES - 1:
            earlier, packed = self._own_files.pop(level), dict[str, T]()
            for entries in [*earlier.values(), batch]:
                self._merge(packed, entries)
            batch, replaced, level = packed, [*replaced, *earlier], level + 1
        content = self._batch.dump_json(batch)
        name = _write(self._files, self._folder, content)
        if len(content) < SMALL_BYTES:
            self._own_files[level][name] = batch
        _remove(self._files, self._folder, replaced)

    def _parsed(self, contents: Sequence[bytes]) -> dict[str, T]:
        entries: dict[str, T] = {}
        for content in contents:
            # What a damaged file held is asked again.
            with suppress(ValidationError):
                self._merge(entries, self._batch.validate_json(content))
        return entries

    def _merge(self, entries: dict[str, T], more: Mapping[str, T]) -> None:
        for key, entry in more.items():
            entries[key] = max(entries[key], entry, key=self._rank) if key in entries else entry


Entries = dict[str, list[Any]]
"""A cache as plain JSON values. A key has several where a prompt was asked again, as after a refusal."""


def caches_in(files: Files) -> list[str]:
    """The folder of each of a store's caches."""
    return [f"{top}/{name}" for top in CACHE_FOLDERS for name in files.names(top)]


def read_entries(files: Files, folder: str) -> Entries:
    """All that a cache holds, whatever its entries' type. It changes nothing."""
    return _entries_of([content for group in _read_groups(files, folder, set()) for content in group.contents])


def write_entries(files: Files, folder: str, entries: Entries) -> list[str]:
    """Adds entries to a cache, in as few files as their keys allow. Gives the files' names."""
    names = []
    for place in range(max(map(len, entries.values()), default=0)):
        batch = {key: each[place] for key, each in entries.items() if place < len(each)}
        names.append(_write(files, folder, json.dumps(batch, ensure_ascii=False, separators=(",", ":")).encode()))
    return names


def pack(files: Files, folder: str) -> None:
    """Replaces a cache's small files by a few large ones, if it has many."""
    seen = set[str]()
    for group in _read_groups(files, folder, seen):
        if group.is_worth_packing:
            seen.update(write_entries(files, folder, _entries_of(group.contents)))
            _remove(files, folder, group.names)


def _entries_of(contents: Sequence[bytes]) -> Entries:
    entries: Entries = {}
    for content in contents:
        with suppress(ValueError, AttributeError):  # A damaged file.
            for key, entry in json.loads(content).items():
                if entry not in entries.setdefault(key, []):
                    entries[key].append(entry)
    return entries


class _Group(NamedTuple):
    """Files that are read together: a large one, or small ones that would make a large one."""

    names: list[str]
    contents: list[bytes]
    is_worth_packing: bool


def _read_groups(files: Files, folder: str, seen: set[str]) -> Iterator[_Group]:
    """Reads the files that are not in `seen`, and adds them to it."""
    # The folder is listed again if a file has gone, since another job has then packed it into a new one.
    some_have_gone = True
    with ThreadPoolExecutor(_THREADS) as threads:
        while some_have_gone:
            listed = files.sizes(folder)
            sizes = {name: size for name, size in listed.items() if name not in seen and not name.startswith(".")}
            seen.update(sizes)
            has_many = sum(size < SMALL_BYTES for size in sizes.values()) > MOST_SMALL_FILES
            some_have_gone = False
            for names in _grouped(sizes):
                contents = list(threads.map(files.read, [f"{folder}/{name}" for name in names]))
                some_have_gone |= None in contents
                yield _Group(names, [content for content in contents if content], has_many and len(names) > 1)


def _grouped(sizes: Mapping[str, int]) -> Iterator[list[str]]:
    group, total = list[str](), 0
    for name, size in sorted(sizes.items()):
        if size >= SMALL_BYTES:
            yield [name]
            continue
        group.append(name)
        total += size
        if total >= 2 * SMALL_BYTES:
            yield group
            group, total = [], 0
    if group:
        yield group


def _write(files: Files, folder: str, content: bytes) -> str:
    name = f"{uuid.uuid4().hex}.json"
    files.write(f"{folder}/{name}", content)
    return name


def _remove(files: Files, folder: str, names: Sequence[str]) -> None:
    with ThreadPoolExecutor(_THREADS) as threads:
        list(threads.map(files.remove, [f"{folder}/{name}" for name in names]))
