"""Times a text-only model's training step against TRL's, with and without packing. The last line is JSON."""

import argparse
import os
from pathlib import Path
from statistics import geometric_mean, median
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.speed.commands import add_data, print_figures, ratio_range
from benchmarks.speed.sides import alone, check_losses, in_turns
from benchmarks.speed.workload import Workload
from idiomgrid.cluster.workers import HUGE_PAGES
from idiomgrid.errors import InputError

_SPEED = str(Path(__file__).with_name("speed.yaml"))
_TRL_WAYS = ("padded", "packed")


def steady(workload: Workload, steps: int) -> dict[str, Any]:
    alone("ours:encode", workload, "finetune")
    sides = [("ours:steps", "finetune", steps, False), *(("baseline:text_steps", steps, way) for way in _TRL_WAYS)]
    ours, *others = in_turns(workload, sides, steps)
    for other in others:
        check_losses(workload, ours["losses"], other["losses"])
    way, trl = min(zip(_TRL_WAYS, others, strict=True), key=lambda pair: median(pair[1]["seconds"]))
    return {
        "step_seconds": ours["seconds"],
        "trl_step_seconds": trl["seconds"],
        "trl_way": way,
        "ratio": median(trl["seconds"]) / median(ours["seconds"]),
        "ratio_range": ratio_range(trl["seconds"], ours["seconds"]),
        "peak_memory_gib": ours["peak_memory"] / 2**30,
        "trl_peak_memory_gib": trl["peak_memory"] / 2**30,
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed.text", description=__doc__)
    add_data(parser, "")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="(%(default)s)")
    parser.add_argument("--steps", type=int, default=3, help="timed steps of each side, after one to warm up (3)")
    parser.add_argument("--batch-size", type=int, default=32, help="(%(default)s)")
    args = parser.parse_args()
    if not args.data or min(args.steps, args.batch_size) < 1:
        parser.error("--data must name a folder with suite/ and wiktionary/; --steps and --batch-size must be positive")
    os.environ.update(HUGE_PAGES)
    shared = {"models": [args.model], "variants": ["finetune"], "seeds": [0], "precision": "fp32"}
    shared |= {"training.batch_size": args.batch_size, "data.limit": 2 * args.batch_size + 16}
    workloads = {
        "narratives": ("narratives", {"data.path": str(args.data / "suite"), "conditions": {}}),
        "wiktionary": (_SPEED, {"data.path": str(args.data / "wiktionary" / "idioms.csv"), "shots": 5}),
    }
    figures: dict[str, Any] = {"model": args.model}
    for name, (benchmark, own) in workloads.items():
        with TemporaryDirectory(prefix="idiomgrid-speed-") as scratch:
            workload = Workload(benchmark, shared | own, Path(scratch))
            try:
                workload.cells()
            except InputError as error:
                parser.error(str(error))
            figures |= {f"{name}_{key}": value for key, value in steady(workload, args.steps).items()}
    figures["train_step_ratio"] = geometric_mean(figures[f"{name}_ratio"] for name in workloads)
    ends = zip(*(figures[f"{name}_ratio_range"] for name in workloads), strict=True)
    print_figures(figures | {"train_step_ratio_range": list(map(geometric_mean, ends))})


if __name__ == "__main__":
    main()
