"""A run on an embedded Ray whose workers, judges and driver are killed."""

import random
import time
from collections import Counter
from contextlib import suppress

import psutil
import pytest
import torch

from idiomgrid.report.leaderboard import cell_scores
from idiomgrid.store.artifacts import Store
from idiomgrid.store.cells import read_cells
from tests import grids, tiny

KILLS = {"worker": 2, "driver": 2, "judge": 1}
TITLES = {"worker": ("ray::RayTrainWorker", "ray::StepWorker"), "judge": ("ray::ServeReplica",)}


class Run:
    """Started again whenever it has ended unfinished, as its user would. Kills only its own processes."""

    def __init__(self, *arguments):
        self._arguments, self._process = arguments, grids.start(*arguments)

    def is_finished(self):
        if self._process.poll() not in (None, 0):
            self.again()
        return self._process.poll() == 0

    def again(self):
        self._process.communicate()
        self._process = grids.start(*self._arguments)

    def _family(self):
        with suppress(psutil.Error):
            return psutil.Process(self._process.pid).children(recursive=True)
        return []

    def victims(self, kind):
        if kind == "driver":
            return [psutil.Process(self._process.pid)] if self.victims("worker") or self.victims("judge") else []
        found = []
        for child in self._family():
            with suppress(psutil.Error):
                found += [child] * " ".join(child.cmdline()).startswith(TITLES[kind])
        return found

    def kill(self, victim):
        orphans = self._family() if victim.pid == self._process.pid else []
        with suppress(psutil.NoSuchProcess):
            victim.kill()
        if orphans:
            self._process.wait()
            for survivor in psutil.wait_procs(orphans, timeout=10)[1]:
                with suppress(psutil.NoSuchProcess):
                    survivor.kill()

    def stop(self):
        if self._process.poll() is None:
            self.kill(psutil.Process(self._process.pid))


def results(out):
    store = Store(out)
    return {record.variant: cell_scores(store, record) for record in read_cells(store)}


@pytest.mark.slow
def test_a_run_killed_at_random_moments_ends_with_the_scores_of_an_undisturbed_one(tmp_path):
    file = grids.benchmark(
        tmp_path,
        variants=["zero_shot", "hybrid_moe"],
        judges={"tone": {"model": tiny.nli(tmp_path / "nli"), "replicas": 1}},
        scoring={"metrics": ["rougeL", "chrf", "idio_tone"]},
        lora={"rank": 3, "dropout": 0.1},
        training={"epochs": 10, "batch_size": 8, "learning_rate": 0.01, "checkpoint_seconds": 0},
    )
    calm, out, chance = tmp_path / "calm", tmp_path / "killed", random.Random(0)
    grids.idiomgrid("run", file, "--out", calm)

    def writes():
        with suppress(FileNotFoundError):
            return {path: path.stat().st_mtime_ns for path in out.glob("artifacts/*/")}

    kinds = chance.sample(["worker", "driver"], counts=[KILLS["worker"], KILLS["driver"] - 1], k=3)
    kinds += ["judge", "driver"]
    run, killed = Run("run", file, "--out", out), Counter()
    try:
        for kind in kinds:
            while True:
                # Not before the run has got further, or every kill would fall into its start.
                before = None if killed["judge"] or kind == "judge" else writes()
                grids.wait_until(lambda: run.is_finished() or (run.victims(kind) and writes() != before))  # noqa: B023
                time.sleep(chance.uniform(0, 1))
                if victims := run.victims(kind):
                    run.kill(chance.choice(victims))
                    killed[kind] += 1
                    break
                if run.is_finished():
                    # It was too quick for the kills that are left, so it loses its results and runs again.
                    store = Store(out)
                    redone = ("judge", "score") if kind == "judge" or killed["judge"] else ("train", "predict", "score")
                    for key in store.files.names("artifacts"):
                        if key.startswith(redone):
                            store.discard(key)
                    store.files.remove("verdicts")
                    run.again()
        grids.wait_until(run.is_finished)
    finally:
        run.stop()
    assert killed == KILLS
    assert results(out) == results(calm)
    assert all(len(scores) >= 3 for scores in results(calm).values())
    torch.testing.assert_close(grids.weights(out), grids.weights(calm), atol=0, rtol=0)
