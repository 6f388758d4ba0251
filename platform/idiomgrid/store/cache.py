"""Verdicts and endpoints' answers, kept in the store as they arrive, so that nothing is asked twice."""

import asyncio
import uuid
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, TypeAdapter, ValidationError

from idiomgrid.store.files import Files

T = TypeVar("T", bound=BaseModel)

SMALL_BYTES = 4 * 2**20
MOST_SMALL_FILES = 16
_READERS = 16


class Cache(Generic[T]):
    """A folder of JSON files, each written whole under a name of its own: jobs cannot clash, and a kill harms none."""

    def __init__(self, files: Files, folder: str, entry_type: type[T], rank: Callable[[T], Any] = lambda _: 0) -> None:
        """Of two entries under one key, the one of higher rank counts."""
        self._files, self._folder, self._rank = files, folder, rank
        self._batch: TypeAdapter[dict[str, T]] = TypeAdapter(dict[str, entry_type])  # type: ignore[valid-type]
        self._unwritten: dict[str, T] = {}
        self._writing = asyncio.Lock()

    def find(self, keys: Collection[str]) -> dict[str, T]:
        """Reads the whole folder, so ask for all keys at once. Many small files are merged, to be read only once."""
        wanted, seen = set(keys), set[str]()
        found: dict[str, T] = {}
        with ThreadPoolExecutor(_READERS) as threads:
            # Listed again, since another job may merge files that this one is about to read.
            while sizes := {name: size for name, size in self._sizes().items() if name not in seen}:
                seen |= sizes.keys()
                merging = sum(size < SMALL_BYTES for size in sizes.values()) > MOST_SMALL_FILES
                vanished = False
                for names in _chunks(sizes):
                    paths = [f"{self._folder}/{name}" for name in names]
                    contents = list(threads.map(self._files.read, paths))
                    vanished |= None in contents
                    entries = self._parsed(contents)
                    self._merge(found, {key: entry for key, entry in entries.items() if key in wanted})
                    if merging and len(names) > 1:
                        seen.add(self._write(entries))
                        list(threads.map(self._files.remove, paths))
                if not vanished:
                    break
        return found

    async def add(self, entries: Mapping[str, T]) -> None:
        """Returns once they are stored. All that arrives during one write shares the next."""
        self._unwritten |= entries
        async with self._writing:
            if batch := self._unwritten:
                self._unwritten = {}
                await asyncio.to_thread(self._write, batch)

    def _sizes(self) -> dict[str, int]:
        return {name: size for name, size in self._files.sizes(self._folder).items() if not name.startswith(".")}

    def _parsed(self, contents: list[bytes | None]) -> dict[str, T]:
        entries: dict[str, T] = {}
        for content in contents:
            # What a damaged file held is asked again.
            with suppress(ValidationError):
                self._merge(entries, self._batch.validate_json(content or b""))
        return entries

    def _merge(self, entries: dict[str, T], more: Mapping[str, T]) -> None:
        entries |= {key: max(entries[key], new, key=self._rank) if key in entries else new for key, new in more.items()}

    def _write(self, entries: dict[str, T]) -> str:
        name = f"{uuid.uuid4().hex}.json"
        self._files.write(f"{self._folder}/{name}", self._batch.dump_json(entries))
        return name


def _chunks(sizes: Mapping[str, int]) -> Iterator[list[str]]:
    """Each large file alone, and the small ones in groups that would make a large one."""
    chunk, total = list[str](), 0
    for name, size in sorted(sizes.items()):
        if size >= SMALL_BYTES:
            yield [name]
            continue
        chunk.append(name)
        total += size
        if total >= 2 * SMALL_BYTES:
            yield chunk
            chunk, total = [], 0
    if chunk:
        yield chunk
