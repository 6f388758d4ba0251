"""Writes the archive of a release: `python -m tests.release.write FOLDER COMMIT`, in a checkout of it.

It holds a small project, the store that the release made of it, its report, and the shipped benchmarks' step keys.
"""

import csv
import json
import os
import re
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
from tests.release.rerun import run_benchmarks

PORT = 18792
"""Nothing listens here while the tests run, so a new request fails its cell."""
RIGHT_OPTION = "It was short."
WORDINGS = {
    "plain": "{right}",
    "wordy": "Answer: {right}\n\nThe second best option is {wrong}.",
    "undecided": "Each of them could be meant.",
}
"""How each of these models of the endpoint replies to a lettered question."""


def hosted(*names):
    return [{"id": name, "base_url": f"http://127.0.0.1:{PORT}/v1", "requests": {"retries": 0}} for name in names]


HOSTED = hosted("whole")
ALL_TESTED = {"train": 0, "validation": 0, "test": 1}
BEST_OF_THREE = {"epochs": 3, "batch_size": 8, "learning_rate": 0.01, "keep": "best"}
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
    "recognition": {
        "data": {"path": "idioms.csv", "split": {"train": 0.5, "validation": 0, "test": 0.5}},
        "models": ["tiny/lm", {"id": "tiny/vlm", "variants": ["zero_shot"]}],
        "variants": ["zero_shot", "finetune"],
        "scoring": {"metrics": ["recognition", "rougeL"]},
    },
    "letters": {
        "task": "choice",
        "data": {"path": "three.csv", "split": {"train": 0.5, "validation": 0, "test": 0.5}},
        "models": ["tiny/lm"],
        "variants": ["zero_shot", "finetune"],
        "choice": {"format": "letters", "other_prompts": ["Read this: {context}"]},
    },
    "replies": {
        "task": "choice",
        "data": {"path": "three.csv", "split": ALL_TESTED},
        "models": hosted("plain", "wordy"),
        "variants": ["zero_shot"],
        "choice": {"format": "generate"},
        "generation": {"max_new_tokens": 32},
    },
    "undecided": {
        "task": "choice",
        "data": {"path": "three.csv", "split": ALL_TESTED},
        "models": hosted("undecided"),
        "variants": ["zero_shot"],
        "choice": {"format": "generate"},
        "generation": {"max_new_tokens": 32},
    },
    "encoders": {
        "task": "choice",
        "data": {"path": "three.csv", "split": {"train": 0.5, "validation": 0.25, "test": 0.25}},
        "models": [{"id": "tiny/nli", "variants": ["zero_shot"]}, "tiny/bert"],
        "variants": ["finetune"],
    },
    "best_epoch": {
        "task": "admire",
        "data": {"path": "admire"},
        "models": ["tiny/bert"],
        "variants": ["idiomranker_x", {"name": "last", "base": "idiomranker_x", "set": {"training.keep": "last"}}],
        "training": BEST_OF_THREE,
        "admire": {"idiomranker": {"trained_folds": 1, "max_tokens": 48}},
    },
    "ranking_llm": {
        "task": "admire",
        "data": {"path": "admire"},
        "models": HOSTED,
        "variants": ["llm"],
    },
    "plugins": {
        "task": "choice",
        "plugins": ["mine.py"],
        "data": {"path": "three.csv", "split": {"train": 0.5, "validation": 0, "test": 0.5}},
        "models": ["tiny/lm"],
        "variants": ["smoothed", "paraphrase_first"],
        "scoring": {"metrics": ["accuracy", "words"]},
    },
}
PLUGINS = """\
from torch.nn import functional

import idiomgrid

SMOOTHING = 0.1


def count_words(text):
    return len(text.split())


@idiomgrid.method("smoothed")
class Smoothed(idiomgrid.GenerativeMethod):
    def loss(self, logits, targets, options):
        return functional.cross_entropy(logits, targets, reduction="sum", label_smoothing=SMOOTHING)


@idiomgrid.method("paraphrase_first")
class ParaphraseFirst(idiomgrid.GenerativeMethod):
    trains = False

    def answer(self, items, model, options):
        plain = model.generate([f"Say in plain words: {item.context}" for item in items], max_new_tokens=4)
        pairs = zip(items, plain, strict=True)
        return [model.loglikelihood([(f"So {words}", f" {one}") for one in item.options]) for item, words in pairs]


@idiomgrid.metric("words", range=(0, None))
def words(prediction, item):
    return globals()["count_words"](prediction)
"""
UNPINNED = {"admire-choice", "columbus", "hybrid-moe-control", "hybrid-moe-test", "suite", "bagdhara", "bagdhara-trap"}
"""Shipped benchmarks that are slow to plan for their pictures, or need a file that the tests lack."""
SWEEP = {
    "benchmark": "explain.yaml",
    "set": {"variants": ["finetune"], "seeds": [0], "scoring.metrics": ["rougeL"]},
    "space": {"training.learning_rate": [0.01, 0.001]},
}


def reply_to(request):
    asked = request["messages"][-1]["content"]
    if "response_format" in request:
        answers = {"Sense": {"sense": "idiomatic"}, "Meaning": {"meaning": "So."}, "Order": {"order": [2, 1, 3, 5, 4]}}
        return json.dumps(answers[request["response_format"]["json_schema"]["name"]])
    if request["model"] in WORDINGS:
        letters = {option: letter for letter, option in re.findall(r"^([A-Z])\. (.*)$", asked, re.MULTILINE)}
        right = letters.pop(RIGHT_OPTION)
        return WORDINGS[request["model"]].format(right=right, wrong=min(letters.values()))
    return "A" if "letter" in str(asked) else "to see far ahead"


class Endpoint(BaseHTTPRequestHandler):
    """A chat endpoint that gives no likelihoods."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if "messages" not in request:
            self.send_error(404)
            return
        body = json.dumps({"choices": [{"message": {"content": reply_to(request)}, "finish_reason": "stop"}]}).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 128  # A dropped connection is not tried again.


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
    rows = [f"Time flew on day {row}.,{RIGHT_OPTION},It had wings.,It was a long wait.,option1" for row in range(12)]
    (project / "three.csv").write_text("\n".join(["context,option1,option2,option3,answer", *rows]))
    (project / "mine.py").write_text(PLUGINS)
    for name, settings in FILES.items():
        (project / f"{name}.yaml").write_text(json.dumps(SHARED | settings))
    (project / "rates.yaml").write_text(json.dumps(SWEEP))


def main(folder, release):
    project, here = folder / "project", Path(__file__).parent
    write_project(project)
    suite = Path(os.environ["IDIOMGRID_TEST_DATA"], "suite")
    shipped = sorted({path.stem for path in SHIPPED.glob("*.yaml")} - UNPINNED)
    keys = {name: step_keys(name, project, suite) for name in shipped}
    (here / f"{release}-keys.json").write_text(json.dumps(keys, indent=0) + "\n")
    environment, out = tiny_hub(folder / "hub"), ("--out", project / "store")
    threading.Thread(target=Server(("127.0.0.1", PORT), Endpoint).serve_forever, daemon=True).start()
    run_benchmarks(project, [name for name in FILES if name != "explain"], environment)
    grids.idiomgrid("run", project / "explain.yaml", *out, **environment)  # Its judges are served by Ray.
    grids.idiomgrid("sweep", project / "rates.yaml", *out, **environment)
    (project / "report.json").write_text(grids.idiomgrid("report", "--format", "json", *out)[0], encoding="utf-8")
    shutil.rmtree(project / "store" / "mlflow")  # A view of the store, and far larger.
    with tarfile.open(here / f"{release}.tar.xz", "w:xz") as archive:
        archive.add(project, ".", filter=lambda entry: entry.replace(uid=0, gid=0, uname="", gname="", deep=False))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
