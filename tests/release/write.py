"""Writes the archive of a release: `python -m tests.release.write FOLDER COMMIT`, in a checkout of it.

It holds a small project, the store that the release made of it, its report, and the shipped benchmarks' step keys.
"""

import csv
import json
import os
import shutil
import sys
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from idiomgrid.spec.shipped import SHIPPED
from tests import admire_files, grids
from tests.release.hub import tiny_hub
from tests.release.keys import step_keys

PORT = 18791
HOSTED = [{"id": name, "base_url": f"http://127.0.0.1:{PORT}/v1"} for name in ("whole", "blank")]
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
    "choice": {
        "task": "choice",
        "data": {"path": "questions.csv", "split": {"train": 0.5, "validation": 0, "test": 0.5}},
        "models": ["tiny/lm", *({**model, "variants": ["zero_shot"]} for model in HOSTED)],
        "variants": ["zero_shot", "finetune"],
    },
    "unspaced": {
        "task": "choice",
        "data": {"path": "thai.csv", "split": {"train": 0, "validation": 0, "test": 1}},
        "chat": False,
        "models": ["tiny/lm"],
        "variants": ["zero_shot"],
    },
    "hosted": {
        "data": {"path": "idioms.csv", "split": {"train": 0.6, "validation": 0.2, "test": 0.2}},
        "models": HOSTED,
        "variants": ["zero_shot"],
        "scoring": {"metrics": ["rougeL"]},
    },
}
SWEEP = {
    "benchmark": "explain.yaml",
    "set": {"variants": ["finetune"], "seeds": [0], "scoring.metrics": ["rougeL"]},
    "space": {"training.learning_rate": [0.01, 0.001]},
}


class Endpoint(BaseHTTPRequestHandler):
    """The model `blank` gives no content for an item whose text ends in 1, 2 or 3."""

    healed = False

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        asked = request["messages"][-1]["content"]
        item = (asked if isinstance(asked, str) else asked[-1]["text"]).partition("\n")[0].rstrip(".")
        content = "A" if "letter" in str(asked) else "to see far ahead"
        if request["model"] == "blank" and item[-1] in "123" and not self.healed:
            content = None
        body = json.dumps({"choices": [{"message": {"content": content}, "finish_reason": "stop"}]}).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def write_questions(file, language, context, options):
    rows = [f"{language},{context.format(row)},{options},option{1 + row % 2}" for row in range(16)]
    file.write_text("\n".join(["language,context,option1,option2,answer", *rows]), encoding="utf-8")


def write_project(project):
    grids.corpus(project)
    admire_files.release(project / "admire", pictures=True, more=True)
    with (project / "claims.csv").open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["premise", "hypothesis", "label", "explanation"])
        for row in range(20):
            table.writerow([f"It was day {row}.", f"Time {row} flew.", ["Entailment", "Contradiction"][row % 2], "So."])
    write_questions(project / "questions.csv", "en", "Time flew on day {}.", "It was short.,It had wings.")
    write_questions(project / "thai.csv", "th", "{} ตา", "ดี,ไกล")
    for name, settings in FILES.items():
        (project / f"{name}.yaml").write_text(json.dumps(SHARED | settings))
    (project / "rates.yaml").write_text(json.dumps(SWEEP))


def main(folder, release):
    project, here = folder / "project", Path(__file__).parent
    write_project(project)
    suite = Path(os.environ["IDIOMGRID_TEST_DATA"], "suite")
    keys = {path.stem: step_keys(path.stem, project, suite) for path in sorted(SHIPPED.glob("*.yaml"))}
    (here / f"{release}-keys.json").write_text(json.dumps(keys, indent=0) + "\n")
    environment, out = tiny_hub(folder / "hub"), ("--out", project / "store")
    threading.Thread(target=ThreadingHTTPServer(("127.0.0.1", PORT), Endpoint).serve_forever, daemon=True).start()
    for name in FILES:
        grids.idiomgrid("run", project / f"{name}.yaml", *out, **environment)
    grids.idiomgrid("sweep", project / "rates.yaml", *out, **environment)
    (project / "report.json").write_text(grids.idiomgrid("report", "--format", "json", *out)[0], encoding="utf-8")
    shutil.rmtree(project / "store" / "mlflow")  # A view of the store, and far larger.
    with tarfile.open(here / f"{release}.tar.xz", "w:xz") as archive:
        archive.add(project, ".")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
