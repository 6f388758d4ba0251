"""A tiny benchmark on the real code path, and the command line as users call it."""

import csv
import io
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

import pyarrow.parquet as pq
from PIL import Image
from safetensors.torch import load_file

from idiomgrid.cli import main
from idiomgrid.pipeline.grid import Grid, find_document
from idiomgrid.pipeline.plan import Planner, missing_steps, register
from idiomgrid.pipeline.preflight import writable_store
from idiomgrid.store.artifacts import Store
from idiomgrid.store.cells import read_cells
from idiomgrid.store.steps import run_step

REPOSITORY = Path(__file__).parents[1]
WORDS = {"hi": "आँख", "bn": "চোখ", "th": "ตา"}
TONES = ("Humor", "Fear;Sorrow", "Deception")


def corpus(folder, rows=30):
    (folder / "images").mkdir(parents=True)
    with (folder / "idioms.csv").open("w", newline="", encoding="utf-8") as file:
        table = csv.writer(file)
        table.writerow(["idiom", "language", "literal", "meaning", "tones", "image"])
        for row in range(rows):
            language, image = list(WORDS)[row % 3], f"images/{row}.png"
            Image.new("RGB", (24 + row, 32), (row * 8 % 256, 255 - row % 256, row * 50 % 256)).save(folder / image)
            meaning = "to see " + "far " * (row % 4) + "ahead" + f" {row // 12}" * (row >= 12)
            table.writerow([f"{WORDS[language]} {row}", language, "an eye", meaning, TONES[row % 3], image])
    return folder / "idioms.csv"


def benchmark(folder, **changes):
    """Writes a benchmark file, with its corpus and models beside it."""
    from tests import tiny

    corpus(folder)
    if "models" not in changes:
        changes["models"] = [tiny.smolvlm(folder / "vlm")]
    settings = {
        "data": {"path": "idioms.csv"},
        "variants": ["hybrid_moe"],
        "signal_encoders": {"image": tiny.vit(folder / "vit"), "text": tiny.bert(folder / "bert")},
        "hybrid_moe": {"expert_width": 7},
        "lora": {"rank": 3},
        "training": {"epochs": 4, "batch_size": 8, "learning_rate": 0.01},
        "generation": {"max_new_tokens": 12},
        "scoring": {"metrics": ["rougeL", "chrf"]},
    }
    (folder / "tiny.yaml").write_text(json.dumps(settings | changes), encoding="utf-8")
    return folder / "tiny.yaml"


def start(*arguments, **environment):
    """Starts the command in a process group of its own, as a shell would."""
    command = [sys.executable, "-m", "idiomgrid", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
    # Tests that run in the background inherit an ignored Ctrl-C.
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    return subprocess.Popen(command, env=os.environ | environment, start_new_session=True, preexec_fn=heed, **pipes)


def finish(process, status=0):
    try:
        output, errors = process.communicate(timeout=900)
    finally:
        process.kill()
    assert process.returncode == status, errors
    return output, errors


def idiomgrid(*arguments, status=0, **environment):
    return finish(start(*arguments, **environment), status)


def printed(*arguments):
    """What a command that succeeds writes to standard output. It runs in this process, which spares the imports."""
    with io.TextIOWrapper(io.BytesIO(), encoding="utf-8", write_through=True) as output, redirect_stdout(output):
        assert main(list(map(str, arguments))) == 0
        return output.buffer.getvalue().decode()


def wait_until(condition, seconds=600):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it did not happen"
        time.sleep(0.25)
    return found


def cell(location, variant="hybrid_moe"):
    [record] = [record for record in read_cells(Store(location)) if record.variant == variant]
    return record


def weights(location, variant="hybrid_moe"):
    return load_file(Store(location).open(cell(location, variant).artifacts("train")[0]) / "weights.safetensors")


def planned(benchmark, location, **changes):
    store = writable_store(str(location))
    return Planner(store, ask_hub=True).plan(Grid(find_document(str(benchmark)), changes).cells())


def to_do(benchmark, location, **changes):
    """The names of the steps that a run would do."""
    cells, store = planned(benchmark, location, **changes), Store(location)
    return list({step.key: step.name for cell in cells for step in missing_steps(cell, store)}.values())


def run_here(benchmark, location, **changes):
    """Runs a benchmark's steps in this process, which spares the start of Ray. Gives its cells by variant."""
    cells, store = planned(benchmark, location, **changes), writable_store(str(location))
    register(cells, store)
    for cell in cells:
        cell.source.import_into(store)
        for step in missing_steps(cell, store):
            run_step(step, store)
    return {cell.cell.variant: cell for cell in cells}


def predictions(location, cell):
    folder = Store(location).open(cell.score.inputs["predictions"].key)
    return {row["id"]: row["prediction"] for row in pq.read_table(folder / "predictions.parquet").to_pylist()}
