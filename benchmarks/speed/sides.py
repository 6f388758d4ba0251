"""Runs each side in a new process, so that imports and peak memory count for their own side."""

import math
import multiprocessing
import os
import pkgutil
import sys
import time
import traceback
from collections.abc import Sequence
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from benchmarks.speed.workload import Workload
from idiomgrid.cli.options import note

_LOSS_TOLERANCE = {"fp32": 1e-3, "bf16": 3e-2}
_SETTLING_SECONDS = 0.3  # OpenMP's threads spin for a while after their last work.


class Turns:
    """A side's clock. Between its turns it stands still, so that the others have the machine."""

    def __init__(self, pipe: Connection) -> None:
        self._pipe, self._began = pipe, (0.0, 0.0)

    def end(self) -> None:
        """Ends a turn, and waits for the next."""
        if (torch := sys.modules["torch"]).cuda.is_available():
            torch.cuda.synchronize()
        self._pipe.send((time.perf_counter() - self._began[0], time.process_time() - self._began[1]))
        self._pipe.recv()
        self._began = time.perf_counter(), time.process_time()


def _child(pipe: Connection, log: Path, work: str, workload: Workload, takes_turns: bool, *arguments: object) -> None:
    with log.open("w") as output:
        for stream in (1, 2):
            os.dup2(output.fileno(), stream)
    try:
        pipe.send(pkgutil.resolve_name(f"{__package__}.{work}")(workload, *[Turns(pipe)] * takes_turns, *arguments))
    except Exception:
        traceback.print_exc()


class _Side:
    def __init__(self, workload: Workload, work: str, *arguments: object, takes_turns: bool) -> None:
        self.name = " ".join(map(str, [work, *arguments]))
        note(f"{time.strftime('%X')} {self.name}")
        context, self._log = multiprocessing.get_context("spawn"), workload.scratch / f"{time.monotonic_ns()}.log"
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(
            target=_child, args=(theirs, self._log, work, workload, takes_turns, *arguments)
        )
        self._process.start()
        theirs.close()

    def hear(self) -> Any:
        try:
            return self._pipe.recv()
        except EOFError:
            sys.exit(f"{self.name} failed:\n{self._log.read_text(errors='replace')[-4000:]}")

    def go_on(self) -> Any:
        time.sleep(_SETTLING_SECONDS)
        self._pipe.send(None)
        return self.hear()

    def close(self) -> None:
        self._pipe.close()
        self._process.join()


def alone(work: str, workload: Workload, *arguments: object) -> Any:
    side = _Side(workload, work, *arguments, takes_turns=False)
    try:
        return side.hear()
    finally:
        side.close()


def in_turns(workload: Workload, calls: Sequence[tuple[Any, ...]], rounds: int) -> list[dict[str, Any]]:
    """Each side's result, with the `seconds` and `cpu_seconds` of its turns after the first.

    The order is reversed in every other round, so that a machine whose speed drifts favours no side.
    """
    times: dict[_Side, list[tuple[float, float]]] = {}
    try:
        for call in calls:
            times[side := _Side(workload, *call, takes_turns=True)] = []
            side.hear()
        for round in range(rounds):
            for side in list(times)[:: -1 if round % 2 else 1]:
                times[side].append(side.go_on())
            note(
                f"{time.strftime('%X')} round {round + 1}: "
                + ", ".join(f"{each[-1][0]:.2f} s" for each in times.values())
            )
        return [
            side.go_on() | {"seconds": [wall for wall, _ in turns], "cpu_seconds": [cpu for _, cpu in turns]}
            for side, turns in times.items()
        ]
    finally:
        for side in times:
            side.close()


def check_losses(workload: Workload, ours: Sequence[float], theirs: Sequence[float]) -> None:
    tolerance = _LOSS_TOLERANCE[workload.cells()[0].settings.precision]
    if not all(math.isclose(*pair, rel_tol=tolerance) for pair in zip(ours, theirs, strict=True)):
        sys.exit(f"the two sides do not train the same thing: losses {ours} against TRL's {theirs}")
