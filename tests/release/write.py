"""Writes the archive of a release: `python -m tests.release.write FOLDER`, with that release's package on the path.

It holds a small project, the store that the release made of it, its report, and the shipped benchmarks' step keys.
"""

import csv
import json
import shutil
import sys
import tarfile
from pathlib import Path

from idiomgrid.spec.shipped import SHIPPED
from idiomgrid.store.artifacts import FORMAT_VERSION
from tests import admire_files, grids
from tests.release.hub import tiny_hub
from tests.release.keys import step_keys

SHARED = {
    "lora": {"rank": 2},
    "training": {"epochs": 1, "batch_size": 8, "learning_rate": 0.01},
    "generation": {"max_new_tokens": 8},
}
FILES = {
    "explain": {
        "data": {"path": "idioms.csv", "split": {"train": 0.6, "validation": 0.2, "test": 0.2}},
        "models": [{"id": "tiny/vlm"}],
        "variants": ["zero_shot", "finetune", "hybrid_moe"],
        "seeds": [0, 1],
        "signal_encoders": {"image": "tiny/vit", "text": "tiny/bert"},
        "hybrid_moe": {"expert_width": 3, "experts": 2, "modules": 1},
        "judges": {"tone": {"model": "tiny/nli"}, "iv": {"model": "tiny/qa"}},
        "scoring": {
            "metrics": ["rougeL", "bleu", "chrf", "bertscore", "iv_literal", "iv_meaning", "idio_tone"],
            "bertscore": {"model": "tiny/bert"},
        },
    },
    "entail": {
        "task": "entail",
        "data": {"path": "claims.csv", "split": {"train": 0.7, "validation": 0, "test": 0.3}},
        "models": ["tiny/lm"],
        "variants": ["zero_shot", "finetune"],
        "scoring": {"metrics": ["accuracy", "macro_f1", "rougeL"]},
    },
    "ranking": {
        "task": "admire",
        "data": {"path": "admire"},
        "models": ["tiny/bert"],
        "variants": ["similarity", "sense_first", "idiomranker_x"],
        "admire": {
            "idiomranker": {"trained_folds": 1, "max_tokens": 48},
            "sense_first": {"usage_encoder": "tiny/bert"},
        },
    },
}
SWEEP = {
    "benchmark": "explain.yaml",
    "set": {"variants": ["finetune"], "seeds": [0], "scoring.metrics": ["rougeL"]},
    "space": {"training.learning_rate": [0.01, 0.001]},
}


def write_project(project):
    grids.corpus(project)
    admire_files.release(project / "admire", pictures=True, more=True)
    with (project / "claims.csv").open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["premise", "hypothesis", "label", "explanation"])
        for row in range(20):
            table.writerow([f"It was day {row}.", f"Time {row} flew.", ["Entailment", "Contradiction"][row % 2], "So."])
    for name, settings in FILES.items():
        (project / f"{name}.yaml").write_text(json.dumps(SHARED | settings))
    (project / "rates.yaml").write_text(json.dumps(SWEEP))


def main(folder):
    project, here = folder / "project", Path(__file__).parent
    write_project(project)
    keys = {path.stem: step_keys(path.stem, project) for path in sorted(SHIPPED.glob("*.yaml"))}
    (here / f"format-{FORMAT_VERSION}-keys.json").write_text(json.dumps(keys, indent=0) + "\n")
    environment, out = tiny_hub(folder / "hub"), ("--out", project / "store")
    for name in FILES:
        grids.idiomgrid("run", project / f"{name}.yaml", *out, **environment)
    grids.idiomgrid("sweep", project / "rates.yaml", *out, **environment)
    (project / "report.json").write_text(grids.idiomgrid("report", "--format", "json", *out)[0], encoding="utf-8")
    shutil.rmtree(project / "store" / "mlflow")  # A view of the store, and far larger.
    with tarfile.open(here / f"format-{FORMAT_VERSION}.tar.xz", "w:xz") as archive:
        archive.add(project, ".")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
