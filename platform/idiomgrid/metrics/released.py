"""What a score artifact of the first release does not say about itself. Its metrics were a fixed list."""

import unicodedata
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from idiomgrid.data.records import Record
from idiomgrid.data.stored import RECORDS_FILE
from idiomgrid.data.text import canonical
from idiomgrid.metrics.base import Calibration, Description
from idiomgrid.metrics.parsing import OPENING, read_answer
from idiomgrid.metrics.registry import BUILT_IN_MODULES, METRICS, TEXT_KEYS

HEADLINES = ("top1", "accuracy", "rougeL")
_BERTSCORES = ("bertscore", "iv", "iv_meaning")
_LABELS = ("accuracy", "macro_f1")


def description(key: str) -> Description:
    # Ours first: asked for a name that it lacks, the registry would load the installed plug-ins.
    for module in BUILT_IN_MODULES:
        import_module(module)
    return METRICS[key].description


def unreliable(calibration: Calibration | None) -> list[str]:
    return ["idio_tone"] if calibration and not calibration.reliable else []


def outdated(keys: Sequence[str], items_file: Path) -> list[str]:
    """BERTScore lacked its prefix space. Other scores are wrong only for some spellings, and labels that came last."""
    corrected = set(_BERTSCORES)
    if set(keys) & {*TEXT_KEYS, *_LABELS, "iv_literal"}:
        items = pq.ParquetFile(items_file).read(["gold", "prediction", "verdict"], use_threads=False).to_pydict()
        if _respelt(items["gold"] + items["prediction"]):
            corrected |= set(TEXT_KEYS)
        if _respelt(items["gold"] + items.get("verdict", [])):
            corrected.add("iv_literal")
        # The manifest does not name the task, but only a claim's gold opens with a label.
        if all(map(OPENING.match, items["gold"])) and any(map(_read_otherwise, items["prediction"])):
            corrected |= {*TEXT_KEYS, *_LABELS}
    return [key for key in keys if key in corrected]


def _respelt(texts: Sequence[str | None]) -> bool:
    return any(canonical(text) != unicodedata.normalize("NFC", text) for text in texts if text)


def _read_otherwise(answer: str) -> bool:
    opening = OPENING.match(answer)
    return read_answer(answer) != ((opening.lastgroup, answer[opening.end() :]) if opening else (None, answer))


def gold_fields(data: Path, ids: pa.ChunkedArray) -> dict[str, pa.ChunkedArray]:
    records = pq.read_table(data / RECORDS_FILE)
    records = records.take(pc.index_in(ids, records["id"].combine_chunks()))
    return {name: records[name] for name in records.column_names if name not in Record.model_fields}
