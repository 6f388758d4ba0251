"""Times whole commands, from start to exit, as a user would."""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from tempfile import TemporaryFile
from typing import Any

from idiomgrid.cluster.workers import HUGE_PAGES

Command = Callable[[Path], Sequence[object]]
"""From a new folder for its results to the arguments."""

_LEAST_AGREEMENT = {"fp32": 0.995, "bf16": 0.9}
"""Rounding decides close calls, and in bf16 a peer's letters often tie."""


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_memory_gib: float


def idiomgrid_run(benchmark: object, settings: dict[str, Any]) -> Command:
    changes = [f"--set={name}={json.dumps(value)}" for name, value in settings.items()]
    return lambda out: [sys.executable, "-m", "idiomgrid", "run", benchmark, *changes, "--out", out]


def timed(what: str, command: Sequence[object], given: str = "") -> Cost:
    print(f"{time.strftime('%X')} {what}", file=sys.stderr, flush=True)
    environment = os.environ | HUGE_PAGES | {"HF_DATASETS_OFFLINE": "1"}
    with TemporaryFile("w+") as log:
        started = time.perf_counter()
        with subprocess.Popen(
            list(map(str, command)), stdin=subprocess.PIPE, stdout=log, stderr=log, text=True, env=environment
        ) as child:
            child.stdin.write(given)
            child.stdin.close()
            _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - started
        if status:
            log.seek(0)
            sys.exit(f"{what} failed:\n{log.read()[-4000:]}")
    return Cost(seconds, usage.ru_maxrss / 2**20)


def race(ours: Command, theirs: Command, name: str, rounds: int, scratch: Path) -> dict[str, Any]:
    """In alternating order. The first round's results stay in `scratch`, as `idiomgrid-0` and `NAME-0`."""
    costs: dict[str, list[Cost]] = {"idiomgrid": [], name: []}
    for turn in range(rounds):
        for side, command in [("idiomgrid", ours), (name, theirs)][:: -1 if turn % 2 else 1]:
            costs[side].append(timed(side, command(scratch / f"{side}-{turn}")))
    own, other = ([cost.seconds for cost in side] for side in costs.values())
    return {
        "command_seconds": own,
        f"{name}_command_seconds": other,
        "command_ratio": median(other) / median(own),
        "command_ratio_range": ratio_range(other, own),
        "command_peak_memory_gib": max(cost.peak_memory_gib for cost in costs["idiomgrid"]),
        f"{name}_command_peak_memory_gib": max(cost.peak_memory_gib for cost in costs[name]),
    }


def ratio_range(numerators: Sequence[float], denominators: Sequence[float]) -> list[float]:
    """The least and the greatest ratio within a round."""
    ratios = [above / below for above, below in zip(numerators, denominators, strict=True)]
    return [min(ratios), max(ratios)]


def agreement(ours: Sequence[object], theirs: Sequence[object], precision: str) -> float:
    """The share of equal choices. No ratio is printed for sides that do different work."""
    share = sum(left == right for left, right in zip(ours, theirs, strict=True)) / len(ours)
    if share < _LEAST_AGREEMENT[precision]:
        sys.exit(f"the two sides agree on only {share:.1%} of their choices")
    return share


def add_data(parser: argparse.ArgumentParser, folder: str = "suite") -> None:
    at_hand = os.environ.get("IDIOMGRID_TEST_DATA")
    default = Path(at_hand, folder).absolute() if at_hand else None
    parser.add_argument("--data", type=lambda text: Path(text).absolute(), default=default, help="a copy of the data")


def print_figures(figures: dict[str, Any], only_json: bool = False) -> None:
    for name, value in figures.items():
        if isinstance(value, float) and not only_json:
            spread = " to ".join(f"{end:.2f}" for end in figures.get(f"{name}_range", ()))
            print(f"{name:40} {value:10.4g}  {spread}".rstrip())
    print(json.dumps(figures))
