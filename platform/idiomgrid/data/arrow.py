"""Parquet and Arrow files, read a few rows at a time so that their pictures never fill the memory."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from idiomgrid.data.embedded import unpack
from idiomgrid.data.labels import Features
from idiomgrid.data.text import check_is_file, check_size
from idiomgrid.errors import InputError

ROWS_AT_ONCE = 64
_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"


def _parquet_batches(path: Path) -> Iterator[pa.RecordBatch]:
    # With a buffer, a row group is read page by page and not whole.
    with pq.ParquetFile(path, buffer_size=2**20, pre_buffer=False, page_checksum_verification=True) as file:
        yield from file.iter_batches(ROWS_AT_ONCE, use_threads=False)


def _arrow_batches(path: Path) -> Iterator[pa.RecordBatch]:
    """`datasets` writes Arrow's stream format, and pandas its file format."""
    with pa.OSFile(str(path)) as file:
        is_stream = file.read(6) != b"ARROW1"
        file.seek(0)
        if is_stream:
            yield from pa.ipc.open_stream(file)
            # A stream that was cut off between two batches would pass for a shorter one.
            file.seek(-len(_END_OF_STREAM), os.SEEK_END)
            if file.read() != _END_OF_STREAM:
                raise OSError("it is cut off")
        else:
            reader = pa.ipc.open_file(file)
            yield from map(reader.get_batch, range(reader.num_record_batches))


def rows_of(batch: pa.RecordBatch | pa.Table) -> Iterator[dict[str, Any]]:
    """Each row, with references in place of its pictures."""
    if len(set(batch.schema.names)) < len(batch.schema.names):
        raise ValueError("two of its columns have one name")
    batch.validate(full=True)
    for start in range(0, batch.num_rows, ROWS_AT_ONCE):
        for row in batch.slice(start, ROWS_AT_ONCE).to_pylist():
            yield {heading: unpack(value) for heading, value in row.items()}


def _features(schema: pa.Schema | None) -> Features | None:
    """`datasets` takes a second to import, so it is asked only about a file that has labels."""
    if schema is None or b"ClassLabel" not in (schema.metadata or {}).get(b"huggingface", b""):
        return None
    import datasets

    return datasets.Features.from_arrow_schema(schema)


def read_arrow_rows(path: Path) -> tuple[list[dict[str, Any]], Features | None]:
    """The file's rows, and the types of its columns if any of them holds labels."""
    check_is_file(path)
    is_parquet = path.suffix.lower() == ".parquet"
    rows: list[dict[str, Any]] = []
    schema, size = None, 0
    try:
        for batch in _parquet_batches(path) if is_parquet else _arrow_batches(path):
            schema = batch.schema
            for row in rows_of(batch):
                rows.append(row)
                size += len(str(list(row.values())))
                check_size(path, size)
        return rows, _features(schema)
    except (pa.ArrowException, OSError, ValueError, TypeError, OverflowError) as error:
        where = f"{path}, from row {len(rows) + 1}" if rows else path
        raise InputError(f"{where}: is not a readable {'Parquet' if is_parquet else 'Arrow'} file ({error})") from error
