import tarfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from idiomgrid.scoring import released
from idiomgrid.scoring.stored import read_items, read_summary
from idiomgrid.store.artifacts import Store
from idiomgrid.store.cells import read_cells


def test_the_released_store_is_described_and_only_corrected_scores_are_outdated(tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "release" / "0e3d074.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    store = Store(tmp_path / "store")
    cells = [cell for cell in read_cells(store) if not cell.sweep]
    summaries = {(cell.task, cell.variant): read_summary(store, cell.score) for cell in cells}
    assert {(task, summary.headline) for (task, _), summary in summaries.items()} == {
        ("explain", "rougeL"),
        ("entail", "accuracy"),
        ("admire", "top1"),
    }
    assert summaries["explain", "finetune"].outdated == ["bertscore", "iv_meaning"]
    assert not any(summary.outdated for (task, _), summary in summaries.items() if task != "explain")
    assert summaries["explain", "finetune"].descriptions["bleu"].aggregator == "bleu"

    items = read_items(store, next(cell.score for cell in cells if cell.task == "explain")).to_pydict()
    assert items["gold.idiom"] == items["text"]


@pytest.mark.parametrize(
    ("gold", "prediction", "as_released", "outdated"),
    [
        ("it is so", "it is so", {"rouge1": [1], "bleu1": [3, 3]}, []),
        ("it's so", "it’s so", {"rouge1": [1], "bleu1": [1, 2]}, ["bleu1"]),
        ("Entailment. Fits", "Entailment. Fits", {"accuracy": [1], "rouge1": [1]}, []),
        ("Entailment. Fits", "Fits. Label: entailment", {"accuracy": [0], "rouge1": [0.5]}, ["accuracy", "rouge1"]),
    ],
)
def test_a_text_score_is_outdated_only_where_its_value_changes(tmp_path, gold, prediction, as_released, outdated):
    statistics = {f"statistics.{key}": numbers for key, numbers in as_released.items()}
    pq.write_table(pa.Table.from_pylist([{"gold": gold, "prediction": prediction} | statistics]), tmp_path / "items")
    assert released.outdated(list(as_released), tmp_path / "items") == outdated
