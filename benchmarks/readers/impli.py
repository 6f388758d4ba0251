"""IMPLI: a paraphrase that follows from a sentence, against one that does not."""

import hashlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from idiomgrid import InputError
from idiomgrid.text import clean, read_text


def _sentence_pairs(file: Path) -> Iterator[tuple[str, str, str]]:
    """The files have no header, and their quotation marks are part of the text."""
    for number, line in enumerate(read_text(file).split("\n"), 1):
        cells = [clean(cell) for cell in line.split("\t")]
        if len(cells) == 2 and all(cells):
            yield f"{file}, row {number}", cells[0], cells[1]
        elif any(cells):
            raise InputError(f"{file}, row {number}: expected two sentences with a tab between them")


def read(files: Mapping[str, Path]) -> Iterator[dict[str, Any]]:
    entailed = {sentence: paraphrase for _, sentence, paraphrase in _sentence_pairs(files["idioms/manual_e.tsv"])}
    for name, kind in (("manual_ne", "non-entailing"), ("manual_antonyms_ne", "antonym")):
        for where, sentence, wrong in _sentence_pairs(files[f"idioms/{name}.tsv"]):
            right = entailed.get(sentence)
            if right:
                # So that the place of an option says nothing.
                second = hashlib.sha256(wrong.encode()).digest()[0] % 2
                yield {
                    "where": where,
                    "split": "test",
                    "context": sentence,
                    "options": [wrong, right] if second else [right, wrong],
                    "answer": f"option{second + 1}",
                    "distractor": kind,
                }
