"""Made-up data with the shapes of the real: idioms with pictures, and questions in Fig-QA's layout."""

import csv
import random
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.speed.gpu.workspace import Workspace

_SIDE = 512


@cache
def _words() -> list[str]:
    draw = random.Random(0)
    syllables = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]
    return ["".join(draw.choices(syllables, k=draw.randint(2, 3))) for _ in range(3000)]


def _phrase(draw: random.Random, least: int, most: int) -> str:
    return " ".join(draw.choices(_words(), k=draw.randint(least, most)))


def _write_table(file: Path, rows: list[dict[str, object]]) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("w", newline="", encoding="utf-8") as stream:
        writer = csv.DictWriter(stream, rows[0].keys())
        writer.writeheader()
        writer.writerows(rows)


def _write_picture(file: Path) -> None:
    """Smooth noise, which takes about as long to decode as a photograph."""
    coarse = np.random.default_rng(int(file.stem)).integers(0, 256, (32, 32, 3), dtype=np.uint8)
    Image.fromarray(coarse).resize((_SIDE, _SIDE)).save(file, quality=90)


def idioms(workspace: Workspace) -> Path:
    """The table of a corpus of 1,000 idioms. Their pictures lie beside it."""
    table = workspace.folder / "idioms" / "idioms.csv"
    if not table.exists():
        draw = random.Random(1)
        rows: list[dict[str, object]] = [
            {
                "idiom": _phrase(draw, 3, 6),
                "language": "en",
                "meaning": _phrase(draw, 12, 28),
                "image": f"{number}.jpg",
            }
            for number in range(workspace.sized(1000, 20))
        ]
        _write_table(table, rows)
        with ThreadPoolExecutor() as threads:
            list(threads.map(_write_picture, (table.with_name(str(row["image"])) for row in rows)))
    return table


def suite(workspace: Workspace) -> Path:
    """A folder that holds Fig-QA, or 1,094 questions like its own."""
    if workspace.suite:
        return workspace.suite
    folder = workspace.folder / "suite"
    for name, count in {"dev": workspace.sized(1094, 20), "train": 20}.items():
        draw = random.Random(name)
        rows: list[dict[str, object]] = []
        for _ in range(count // 2):
            start, endings = _phrase(draw, 5, 9), {"ending1": _phrase(draw, 4, 7), "ending2": _phrase(draw, 4, 7)}
            rows += [{"startphrase": f"{start} {_phrase(draw, 1, 3)}", **endings, "labels": gold} for gold in (0, 1)]
        _write_table(folder / "figqa" / "data" / "filtered" / f"{name}.csv", rows)
    return folder


def all_text(workspace: Workspace) -> list[str]:
    """What a tokenizer learns from, so that a word is about one token, as English words are."""
    tables = [idioms(workspace), *(suite(workspace) / "figqa").rglob("*.csv")]
    return [line for table in tables for line in table.read_text(encoding="utf-8").splitlines()]
