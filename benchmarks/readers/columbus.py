"""COLUMBUS: rebus pictures, with the options and the answer as objects keyed by letter."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from idiomgrid.text import read_text


def read(files: Mapping[str, Path]) -> Iterator[dict[str, Any]]:
    file = files["benchmark.json"]
    for number, puzzle in enumerate(json.loads(read_text(file)), 1):
        [(letter, phrase)] = puzzle["correct"].items()
        yield {
            "where": f"{file}, row {number}",
            "context": "Which word or phrase does this rebus show?",
            "image": f"results/benchmark/images/{puzzle['image']}",
            "options": list(puzzle["options"].values()),
            "answer": f"option{list(puzzle['options']).index(letter) + 1}",
            # The puzzles of one phrase are resampled together.
            "idiom": phrase,
            "subset": "icon" if puzzle["is_icon"] else "text",
        }
