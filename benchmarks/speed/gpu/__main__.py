"""Times the product on one GPU, with models of the real sizes and random weights. The last line is JSON.

It needs no network, and 35 GB in the temporary folder.
"""

import argparse
import json
import math
import sys
from collections.abc import Callable
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.speed.commands import add_data, print_figures
from benchmarks.speed.gpu import commands
from benchmarks.speed.gpu.processes import alone
from benchmarks.speed.gpu.workspace import QWEN, Workspace
from idiomgrid.pipeline.hardware import local_gpu

FAMILIES = {
    "blip2": "Salesforce/blip2-opt-6.7b",
    "paligemma": "google/paligemma2-10b-pt-224",
    "llava": "llava-hf/llava-1.5-7b-hf",
    "smolvlm": "HuggingFaceTB/SmolVLM-Instruct",
    "gemma3": "google/gemma-3-12b-pt",
    "qwen": QWEN,
}
HEADLINES = (
    "train_tokens_per_second",
    "train_step_ratio",
    "answers_seconds",
    "pictures_per_second",
    "grid_seconds",
    "busy_share",
    "command_ratio",
)
Figures = dict[str, Any]


def _steps(workspace: Workspace) -> Figures:
    ours = alone("our_steps:each_family", workspace)
    return {"steps": ours, "train_tokens_per_second": ours.get(QWEN, {}).get("tokens_per_second")}


def _against_trl(workspace: Workspace) -> Figures:
    figures = _steps(workspace)
    theirs = alone("trl_steps:each_family", workspace)
    ratios = {}
    for name, ours in figures["steps"].items():
        first_losses = ours["losses"][0], theirs[name]["losses"][0]
        if not math.isclose(*first_losses, rel_tol=0.01):
            sys.exit(f"the first loss of {name} is not TRL's: {first_losses}")
        ratios[name] = theirs[name]["step_seconds"] / ours["step_seconds"]
    return figures | {"trl_steps": theirs, "step_ratios": ratios, "train_step_ratio": geometric_mean(ratios.values())}


def _grid(workspace: Workspace) -> Figures:
    return commands.grid(workspace, alone("commands:write_models", workspace, "qwen_vl", "signal_encoders"))


def _against_lm_eval(workspace: Workspace) -> Figures:
    return commands.against_lm_eval(workspace, alone("commands:write_models", workspace, "qwen_text"))


PARTS: dict[str, Callable[[Workspace], Figures]] = {
    "trl": _against_trl,
    "steps": _steps,
    "counts": lambda workspace: alone("counts:qwen", workspace),
    "nf4": lambda workspace: {"nf4_steps": alone("our_steps:in_nf4", workspace)},
    "answers": lambda workspace: alone("inference:answers", workspace),
    "pictures": lambda workspace: alone("inference:pictures", workspace),
    "grid": _grid,
    "lm-eval": _against_lm_eval,
}
"""`steps` is our side of `trl` alone."""


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed.gpu", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"some of {', '.join(PARTS)}; default: all")
    parser.add_argument("--small", action="store_true", help="tiny models and few items, for a CPU")
    parser.add_argument("--families", nargs="+", choices=FAMILIES, default=FAMILIES, help="whose steps are timed")
    parser.add_argument("--keep", type=Path, help="a folder in which models and data stay for another run")
    add_data(parser)
    args = parser.parse_args()
    if unknown := set(args.parts) - PARTS.keys():
        parser.error(f"there is no part {', '.join(sorted(unknown))}")
    if not (args.small or args.parts == ["counts"] or local_gpu()):
        parser.error("this machine has no GPU; give --small")
    figures: Figures = {"small": args.small, **dict.fromkeys(HEADLINES)}
    with TemporaryDirectory(prefix="idiomgrid-speed-") as scratch:
        folder = Path(args.keep or scratch).absolute() / ("small" if args.small else "full")
        folder.mkdir(parents=True, exist_ok=True)
        workspace = Workspace(folder, args.small, tuple(FAMILIES[name] for name in args.families), args.data)
        for part in args.parts or [part for part in PARTS if part != "steps"]:
            found = PARTS[part](workspace)
            print(f"{part}: {json.dumps(found)}", file=sys.stderr)
            figures |= found
    print_figures(figures)


if __name__ == "__main__":
    main()
