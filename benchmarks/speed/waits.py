"""The rehearsal's work: waits, as long as the real work is estimated to take. None of it was measured on a GPU."""

import os
import time
from pathlib import Path
from typing import Any

# Seconds on one H100, for a model of 7 billion parameters and a corpus of 3,533 idioms of which 353 are evaluated.
WORK = {"picture features": 120, "signal features": 90, "train": 350, "predict": 90, "score": 20, "encode": 60}
JUDGING = {"tones": 106, "literal": 44, "same": 7}
"""Of one cell's answers, by a field of the verdict, with vLLM's queue full."""
IMPORTS, LOADING, VLLM_START, ADDING_VERDICTS = 15, 30, 120, 2
"""A GPU that is held for these counts as idle."""

SCALE, LOG, REQUEST_SHARES = "REHEARSAL_SCALE", "REHEARSAL_LOG", "REHEARSAL_REQUEST_SHARES"
_loaded: str | None = None


def wait(seconds: float) -> None:
    time.sleep(seconds * float(os.environ[SCALE]))


def work(seconds: float) -> None:
    """Waits, and notes the time if this process holds a GPU."""
    wait(seconds)
    if os.environ.get("CUDA_VISIBLE_DEVICES"):
        with Path(os.environ[LOG]).open("a", encoding="utf-8") as log:
            log.write(f"{seconds * float(os.environ[SCALE])}\n")


def prepare(job: Any) -> None:
    """Reads a step's inputs, and keeps one backbone loaded, as a real worker does."""
    global _loaded
    if _loaded is None and os.environ.get("CUDA_VISIBLE_DEVICES"):
        wait(IMPORTS)
        _loaded = ""
    for role, source in job.step.inputs.items():
        if job.store.manifest(source.key):
            job.input(role)
    backbone = getattr(getattr(job.settings, "architecture", job.settings), "backbone", None)
    if backbone and job.step.name != "tokens" and backbone.id != _loaded:
        wait(LOADING)
        _loaded = backbone.id


def step(job: Any) -> None:
    """In place of the work that no back end does: features, training and BERTScore."""
    from idiomgrid.store.progress import track

    prepare(job)
    if job.store.manifest(job.step.key):
        wait(ADDING_VERDICTS)  # The scores from before the judges are kept.
    else:
        for _ in track(job, range(10), "parts"):
            work(WORK.get(job.step.name, WORK[job.step.kind]) / 10)
    (job.output.folder / "result").write_text(job.step.key, encoding="utf-8")
