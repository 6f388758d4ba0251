"""Has the sides take turns, each in a process of its own, and prints the ratios. The last line is JSON."""

import argparse
import json
import os
import time
from pathlib import Path
from statistics import mean, median
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.speed.commands import print_figures, ratio_range
from benchmarks.speed.sides import alone, check_losses, in_turns
from benchmarks.speed.workload import Workload
from idiomgrid.cli import options
from idiomgrid.cluster.workers import HUGE_PAGES
from idiomgrid.errors import InputError

_HERE = Path(__file__).parent


def steady(workload: Workload, steps: int, profile: bool) -> dict[str, Any]:
    workload = workload.one_batch()
    machine = alone("machine:describe", workload)
    encoding = alone("ours:encode", workload, "finetune")
    alone("ours:encode", workload, "hybrid_moe")
    sides = [("ours:steps", "finetune", steps, profile), ("ours:steps", "hybrid_moe", steps, False)]
    ours, hybrid, trl = in_turns(workload, [*sides, ("baseline:steps", steps)], steps)
    check_losses(workload, ours["losses"], trl["losses"])
    step, peak = median(ours["seconds"]), max(ours["peak_memory"], encoding["peak_memory"])
    return machine | {
        "examples_per_step": ours["examples"],
        "losses": ours["losses"],
        "trl_losses": trl["losses"],
        "step_seconds": ours["seconds"],
        "trl_step_seconds": trl["seconds"],
        "hybrid_moe_step_seconds": hybrid["seconds"],
        "train_step_ratio": median(trl["seconds"]) / step,
        "train_step_ratio_range": ratio_range(trl["seconds"], ours["seconds"]),
        "train_step_cpu_ratio": median(trl["cpu_seconds"]) / median(ours["cpu_seconds"]),
        "hybrid_moe_overhead": median(hybrid["seconds"]) / step,
        "hybrid_moe_overhead_range": ratio_range(hybrid["seconds"], ours["seconds"]),
        "hybrid_moe_cpu_overhead": median(hybrid["cpu_seconds"]) / median(ours["cpu_seconds"]),
        "peak_memory_gib": peak / 2**30,
        "trl_peak_memory_gib": trl["peak_memory"] / 2**30,
        "achieved_gflops": ours["flops"] / step / 1e9,
        "share_of_matmul": ours["flops"] / step / 1e9 / machine["matmul_gflops"],
        **({"profile": ours["profile"]} if profile else {}),
    }


def whole_grid(workload: Workload, trl_runs: int | None) -> dict[str, Any]:
    cells = len(workload.cells())
    started = time.perf_counter()
    ours = alone("ours:grid", workload)
    between = time.perf_counter()
    runs = alone("baseline:grid", workload, trl_runs or cells)["seconds"]
    trl_seconds = time.perf_counter() - between + (cells - len(runs)) * mean(runs)
    return {
        "grid_seconds": between - started,
        "grid_step_seconds": ours["seconds"],
        "trl_grid_seconds": trl_seconds,
        "trl_runs_timed": len(runs),
        "grid_ratio": trl_seconds / (between - started),
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    parser.add_argument("benchmark", nargs="?", default=str(_HERE / "speed.yaml"))
    options.add_data(parser)
    options.add_set(parser)
    parser.add_argument(
        "--steps", type=int, default=5, help="timed steps of each side, after one to warm up (%(default)s)"
    )
    parser.add_argument("--long", action="store_true", help="also time the whole grid, from an empty store")
    parser.add_argument(
        "--trl-runs", type=int, help="time only so many of TRL's runs, and count the rest at their mean"
    )
    parser.add_argument("--random-weights", action="store_true", help="download no weights")
    parser.add_argument("--profile", action="store_true", help="give each operator's share of one more step")
    parser.add_argument("--json", action="store_true", help="print the last line only")
    args = parser.parse_args()
    if args.steps < 1:
        parser.error("--steps must be at least 1")
    # Ray gives a worker every core, whatever this says, so the other side must have them all too.
    os.environ.pop("OMP_NUM_THREADS", None)
    os.environ.update(HUGE_PAGES)
    with TemporaryDirectory(prefix="idiomgrid-speed-") as scratch:
        try:
            workload = Workload(args.benchmark, options.overrides(args), Path(scratch))
            figures: dict[str, Any] = {"model": workload.cells()[0].model.id, "random_weights": args.random_weights}
        except InputError as error:
            parser.error(str(error))
        if args.random_weights:
            workload = workload.changed({"models": [alone("machine:random_checkpoint", workload)]})
        figures |= steady(workload, args.steps, args.profile)
        if args.long:
            options.note(json.dumps(figures))
            figures |= whole_grid(workload, args.trl_runs)
    print_figures(figures, args.json)


if __name__ == "__main__":
    main()
