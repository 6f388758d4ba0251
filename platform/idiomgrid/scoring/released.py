"""What a score artifact of the first release does not say about itself. Its metrics were a fixed list."""

import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from idiomgrid.builtin.entail.parsing import OPENING, read_answer
from idiomgrid.builtin.entail.records import Claim, Label
from idiomgrid.builtin.explain.records import Idiom
from idiomgrid.data.records import Record
from idiomgrid.data.stored import RECORDS_FILE
from idiomgrid.data.text import canonical
from idiomgrid.plugins import import_built_in
from idiomgrid.scoring.answers import Answers
from idiomgrid.scoring.base import Calibration, Description
from idiomgrid.scoring.registry import METRICS, TEXT_KEYS

HEADLINES = ("top1", "accuracy", "rougeL")
_BERTSCORES = ("bertscore", "iv", "iv_meaning")
_LABELS = ("accuracy", "macro_f1")


def description(key: str) -> Description:
    # Ours first: asked for a name that it lacks, the registry would load the installed plug-ins.
    import_built_in()
    return METRICS[key].description


def unreliable(calibration: Calibration | None) -> list[str]:
    return ["idio_tone"] if calibration and not calibration.reliable else []


def outdated(keys: Sequence[str], items_file: Path) -> list[str]:
    """BERTScore lacked its prefix space. Other scores are wrong only for some spellings, and labels that came last."""
    corrected = set(_BERTSCORES)
    if others := [key for key in keys if key in (*TEXT_KEYS, *_LABELS, "iv_literal") and key not in corrected]:
        items = pq.ParquetFile(items_file).read(use_threads=False)
        golds, predictions = (items[name].to_pylist() for name in ("gold", "prediction"))
        # The manifest does not name the task, but only a claim's gold opens with a label.
        of_claims = all(gold.startswith(("Entailment. ", "Contradiction. ")) for gold in golds)
        doubted = [
            _respelt(gold) or _respelt(prediction) or (of_claims and _read_otherwise(prediction))
            for gold, prediction in zip(golds, predictions, strict=True)
        ]
        if rows := items.filter(doubted).to_pylist():
            corrected |= {key for key in others if _differs(key, rows, of_claims)}
    return [key for key in keys if key in corrected]


def _differs(key: str, rows: Sequence[dict[str, Any]], of_claims: bool) -> bool:
    """Whether these items would get other statistics today."""
    metric = METRICS[key]
    if metric.judged:
        # λ compares literal translations: the first line of the verdict, and the first part of the gold.
        texts = ((row["verdict"] or "").partition("\n")[0] + row["gold"].partition("Meaning:")[0] for row in rows)
        return any(map(_respelt, texts))
    answers = Answers([_record(row["gold"], of_claims) for row in rows], rows)
    return list(metric.statistics(answers)) != [row[f"statistics.{key}"] for row in rows]


def _record(gold: str, is_claim: bool) -> Record:
    if is_claim:
        label, _, explanation = gold.partition(". ")
        return Claim(id="", language="", claim="", label=cast(Label, label.lower()), explanation=explanation)
    return Idiom(id="", language="", idiom="", meaning=gold)


def _respelt(text: str) -> bool:
    return canonical(text) != unicodedata.normalize("NFC", text)


def _read_otherwise(answer: str) -> bool:
    opening = OPENING.match(answer)
    return read_answer(answer) != ((opening.lastgroup, answer[opening.end() :]) if opening else (None, answer))


def gold_fields(data: Path, ids: pa.ChunkedArray) -> dict[str, pa.ChunkedArray]:
    records = pq.read_table(data / RECORDS_FILE)
    records = records.take(pc.index_in(ids, records["id"].combine_chunks()))
    return {name: records[name] for name in records.column_names if name not in Record.model_fields}
