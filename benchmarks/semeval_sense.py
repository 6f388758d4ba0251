"""Scores a stored `sense_first` cell's sense model on the dev sets of SemEval-2022 Task 2, Subtask A.

python -m benchmarks.semeval_sense FOLDER --out STORE --only benchmark=admire-multilingual --only variant=sense_first
"""

import argparse
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from safetensors.numpy import load_file
from sklearn.metrics import roc_auc_score

from idiomgrid.builtin.admire.features import FEATURES_FILE
from idiomgrid.builtin.admire.models import features, sense
from idiomgrid.builtin.admire.models.linear import Array, Arrays
from idiomgrid.builtin.admire.records import RankingItem
from idiomgrid.builtin.admire.sense_first import MODEL_FILE, SenseFirstTraining
from idiomgrid.cli import options
from idiomgrid.compute.kernels import use_fastest_kernels
from idiomgrid.data.text import match_key
from idiomgrid.store.artifacts import Store
from idiomgrid.store.cells import CellRecord
from idiomgrid.store.records import StoredData
from idiomgrid.store.steps import stored_settings

RESAMPLES = 1000


@dataclass(frozen=True)
class Usage:
    phrase: str
    sentence: str
    language: str
    literal: bool


def read_dev(folder: Path) -> list[Usage]:
    table = pd.read_csv(folder / "dev.csv").merge(pd.read_csv(folder / "dev_gold.csv"), validate="one_to_one")
    return [Usage(row["MWE"], row["Target"], row["Language"], row["Label"] == 1) for row in table.to_dict("records")]


def measure(store: Store, record: CellRecord, usages: Sequence[Usage]) -> dict[str, Any]:
    """Compounds that the cell was trained on are dropped."""
    model = record.artifacts("train")[0]
    training = stored_settings(store, model, SenseFirstTraining)
    questions = StoredData(store.open(record.artifacts("data")[0]), RankingItem).records
    trained = training.select(questions)
    seen = {row.group for row in trained}
    kept = [usage for usage in usages if match_key(usage.phrase) not in seen]

    text, usage, *_ = training.encodings
    found = features.query_features(text.open(), kept)
    found |= features.usage_features(usage.open(), kept)
    inputs = sense.inputs_of(found)
    # These rows have no captions, so what the model reads of captions stands at its mean in training.
    stored: Arrays = {}
    for key in record.artifacts("encode"):
        stored |= load_file(file) if (file := store.open(key) / FEATURES_FILE).exists() else {}
    usual = sense.inputs_of(stored)[[row in trained for row in questions]].mean(0)
    weights = load_file(store.open(model) / MODEL_FILE)["sense"][0]
    logits = np.where(np.isnan(inputs), usual, inputs) @ weights[:-1] + weights[-1]

    languages = np.array([usage.language for usage in kept])
    parts = {str(language): languages == language for language in np.unique(languages)} | {"all": languages != ""}
    literal, phrases = np.array([usage.literal for usage in kept]), np.array([usage.phrase for usage in kept])
    scores = {name: _scores(literal[part], logits[part], phrases[part]) for name, part in parts.items()}
    return {"dropped": len(usages) - len(kept), **scores}


def _scores(literal: Array, logits: Array, phrases: Array) -> dict[str, Any]:
    """The interval is a bootstrap over compounds, since a compound's rows tend to share their label."""

    def macro_f1(truth: Array, said: Array) -> float:
        sides = [(truth, said), (~truth, ~said)]
        return float(np.mean([2 * (gold & own).sum() / max(gold.sum() + own.sum(), 1) for gold, own in sides]))

    rows_of = [np.flatnonzero(phrases == phrase) for phrase in np.unique(phrases)]
    draws = np.random.default_rng(0).integers(len(rows_of), size=(RESAMPLES, len(rows_of)))
    samples = (np.concatenate([rows_of[index] for index in draw]) for draw in draws)
    low, high = np.percentile([macro_f1(literal[rows], logits[rows] > 0) for rows in samples], [2.5, 97.5])
    return {
        "rows": len(literal),
        "compounds": len(rows_of),
        "macro_f1": macro_f1(literal, logits > 0),
        "low": low,
        "high": high,
        "auc": roc_auc_score(literal, logits),
        "majority": max(macro_f1(literal, np.full_like(literal, label)) for label in (False, True)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds dev.csv and dev_gold.csv")
    options.add_store(parser)
    options.add_selection(parser)
    args = parser.parse_args()
    use_fastest_kernels()
    print(json.dumps(measure(*options.trained_cell(args, ["admire"]), read_dev(args.folder))))


if __name__ == "__main__":
    main()
