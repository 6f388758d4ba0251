"""Memory and time of `idiomgrid data` on a set with embedded pictures of 200 kB, at two sizes.

The larger set takes 4 to 5.4 GB on disk, and its unpacked pictures 4 GB more. All of it is deleted afterwards.
"""

import argparse
import base64
import io
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

PICTURE_BYTES = 200_000
ROWS_IN_A_BATCH = 1000
"""As `save_to_disk` writes them. A Parquet row group of this size is twice what the Hub advises."""


def rows(count: int) -> Iterator[dict]:
    """Each picture is one JPEG of noise, made distinct and of the right size by bytes after its end."""
    noise = random.Random(0)
    content = io.BytesIO()
    Image.frombytes("RGB", (500, 500), noise.randbytes(750_000)).save(content, "JPEG", quality=85)
    for number in range(count):
        picture = content.getvalue() + noise.randbytes(PICTURE_BYTES - content.tell())
        yield {
            "context": f"Which idiom does picture {number} show?",
            "image": {"bytes": picture, "path": None},
            "option1": "see red",
            "option2": "feel blue",
            "answer": "AB"[number % 2],
        }


def write(file: Path, count: int) -> None:
    remaining = rows(count)
    if file.suffix == ".tsv":
        with file.open("w") as output:
            print("context", "image", "option1", "option2", "answer", sep="\t", file=output)
            for row in remaining:
                row["image"] = base64.b64encode(row["image"]["bytes"]).decode()
                print(*row.values(), sep="\t", file=output)
        return
    schema = pa.Table.from_pylist(list(rows(1))).schema
    open_writer = pq.ParquetWriter if file.suffix == ".parquet" else pa.ipc.new_stream
    with open_writer(file, schema) as writer:
        for _ in range(0, count, ROWS_IN_A_BATCH):
            writer.write_table(pa.Table.from_pylist(list(islice(remaining, ROWS_IN_A_BATCH)), schema))


def check(file: Path, count: int) -> dict:
    """Runs the command in a process of its own, with an empty cache."""
    command = [sys.executable, "-m", "idiomgrid", "data", "choice", str(file)]
    environment = os.environ | {"XDG_CACHE_HOME": str(file.parent / "cache")}
    started = time.monotonic()
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        output = process.stdout.read()
        _, _, usage = os.wait4(process.pid, 0)
    if not output.startswith(f"{count} records, {count} pictures"):
        raise SystemExit(f"{file.name} was not read whole: {output}")
    cpu_seconds = usage.ru_utime + usage.ru_stime
    return {
        "form": file.suffix[1:],
        "rows": count,
        "peak_mb": round(usage.ru_maxrss * 1024 / 1e6),
        "seconds": round(time.monotonic() - started, 1),
        "cpu_seconds": round(cpu_seconds, 1),
        "cpu_ms_a_row": round(1000 * cpu_seconds / count, 2),
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed.data_sets", description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[2000, 20_000])
    parser.add_argument("--forms", nargs="+", choices=["parquet", "arrow", "tsv"], default=["parquet", "arrow", "tsv"])
    args = parser.parse_args()
    for form in args.forms:
        for count in args.rows:
            with tempfile.TemporaryDirectory() as folder:
                file = Path(folder, f"questions.{form}")
                # A child starts with its parent's peak memory, so the parent must never hold the pictures.
                with ProcessPoolExecutor(1) as writer:
                    writer.submit(write, file, count).result()
                print(json.dumps(check(file, count)), flush=True)


if __name__ == "__main__":
    main()
