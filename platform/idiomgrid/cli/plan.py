"""`idiomgrid plan`"""

import argparse
import json
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any

from idiomgrid.api.backend import BACKENDS
from idiomgrid.api.tasks.settings import Inference
from idiomgrid.cli import options
from idiomgrid.engine.asking import planned_prompts
from idiomgrid.pipeline.demand import Demand, trained_by
from idiomgrid.pipeline.plan import PlannedCell, Planner, missing_steps, warnings
from idiomgrid.store.artifacts import Store


def register(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser("plan", help="show a benchmark's cells and what is left to do, without running")
    options.add_benchmark(parser)
    parser.add_argument("--json", action="store_true")
    parser.set_defaults(handler=plan)


def plan(args: argparse.Namespace) -> int:
    store = Store(args.out)
    cells = Planner(store, ask_hub=False).plan(options.load_cells(args))
    for warning in warnings(cells):
        options.note(f"warning: {warning}")
    rows = [_describe(planned, store) for planned in cells]
    usage = _usage(cells, store)
    if args.json:
        print(json.dumps({"cells": rows, "usage": usage}, ensure_ascii=False))
        return 0
    _print_table(rows)
    if usage:
        print(
            f"Endpoints will get {usage['requests']:,} requests, with about {usage['prompt_tokens']:,} tokens in and "
            f"at most {usage['completion_tokens']:,} out. Stored answers are not asked again; reasoning, judges, "
            "follow-up questions and a method's own prompts come on top."
        )
    return 0


def _usage(cells: Sequence[PlannedCell], store: Store) -> Counter[str]:
    missing = {step.key: (step, planned) for planned in cells for step in missing_steps(planned, store)}
    total = Counter[str]()
    for step, planned in missing.values():
        if isinstance(step.settings, Inference):
            prompts = partial(planned_prompts, step, planned.source.dataset)
            total.update(BACKENDS.named(step.settings.engine).planned_usage(step.settings, prompts))
    return total


def _describe(planned: PlannedCell, store: Store) -> dict[str, Any]:
    cell, settings = planned.cell, planned.cell.settings
    missing = missing_steps(planned, store)
    trains = any(step.runs_on == "trainers" for step in planned.steps)
    demand = Demand.of(planned, planned.steps)
    memory = demand.gib(settings) if demand else None
    training = settings.training
    fills_the_gpu = "micro_batch_size" not in training.model_fields_set and training.zero_stage == 2
    return {
        "benchmark": settings.name,
        "model": cell.model.name,
        "variant": cell.variant,
        "seed": cell.seed,
        "done": not missing,
        "steps": len(planned.steps),
        "to_do": [step.kind for step in missing],
        "workers": settings.resources.workers if trains else 1,
        "gpus_per_worker": settings.resources.gpus_per_worker,
        "gpu_memory_gib": round(memory, 1) if memory else None,
        "precision": settings.precision if memory else None,
        "micro_batch_size": settings.training.micro_batch_size if trains else None,
        "micro_batch_may_grow": fills_the_gpu if trains else None,
        "trains": trained_by(planned),
        "activation_checkpointing": settings.training.activation_checkpointing if trains else None,
    }


def _memory(row: dict[str, Any]) -> str:
    if not row["gpu_memory_gib"]:
        return ""
    batch = f", {row['micro_batch_size']} at once" if row["micro_batch_size"] else ""
    if row["micro_batch_may_grow"]:
        batch += " or as many as fit"
    checkpointed = ", checkpointed" if row["activation_checkpointing"] else ""
    return f"about {row['gpu_memory_gib']:g} GiB ({row['precision']}{batch}{checkpointed})"


def _print_table(rows: list[dict[str, Any]]) -> None:
    from rich.console import Console
    from rich.table import Table

    headers = ("benchmark", "model", "variant", "seed", "steps done", "to do", "workers", "GPUs each", "GPU memory")
    table = Table(*headers, box=None)
    for row in rows:
        table.add_row(
            *(str(row[key]) for key in ("benchmark", "model", "variant", "seed")),
            f"{row['steps'] - len(row['to_do'])}/{row['steps']}",
            " ".join(dict.fromkeys(row["to_do"])) or "nothing",
            str(row["workers"]),
            "1 if any" if row["gpus_per_worker"] is None else f"{row['gpus_per_worker']:g}",
            _memory(row),
        )
    console = Console(width=200, markup=False, emoji=False, highlight=False)
    console.print(table)
    trained = [f"{row['model']} {row['variant']} trains {row['trains']}." for row in rows if row["trains"]]
    for line in dict.fromkeys(trained):
        console.print(line)
    console.print(f"{len(rows)} cells, {sum(row['done'] for row in rows)} done")
