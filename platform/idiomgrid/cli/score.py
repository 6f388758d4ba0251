"""`idiomgrid score`"""

import argparse
import json
from pathlib import Path

from idiomgrid.cli import options
from idiomgrid.errors import InputError
from idiomgrid.spec.benchmark import Benchmark, Cell, Model
from idiomgrid.tasks.base import TASKS, task_named


def register(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser("score", help="score anyone's predictions")
    parser.add_argument("task", choices=TASKS, metavar="TASK", help=", ".join(TASKS))
    parser.add_argument("--gold", dest="data", type=Path, required=True, metavar="FILE")
    parser.add_argument("--pred", type=Path, required=True, metavar="FILE")
    parser.add_argument("--metrics", metavar="A,B", help="default: all that need no judge or, with --name, all")
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--name", help="also add the predictions to the leaderboard, under this name")
    parser.add_argument("--benchmark", help="take the split, metrics and judges from this benchmark")
    options.add_set(parser)
    options.add_store(parser)
    parser.set_defaults(handler=score)


def score(args: argparse.Namespace) -> int:
    if args.metrics:
        args.set.append(("scoring.metrics", json.dumps([key.strip() for key in args.metrics.split(",")])))
    settings = options.task_grid(args).settings()
    if args.name is None:
        scores = task_named(args.task).score_files(args.data, args.pred, settings.scoring, settings.data)
    else:
        scores = _add_to_leaderboard(args, settings)
    if args.json:
        print(json.dumps(scores))
    else:
        print("\n".join(f"{key:<20}{value:.6f}" for key, value in scores.items()))
    return 0 if scores else 1


def _add_to_leaderboard(args: argparse.Namespace, settings: Benchmark) -> dict[str, float]:
    from idiomgrid.cli.session import Session
    from idiomgrid.pipeline.plan import Planner
    from idiomgrid.pipeline.preflight import writable_store
    from idiomgrid.report.leaderboard import cell_scores

    if not args.name.strip():
        raise InputError("--name is empty")
    store = writable_store(args.out)
    cell = Cell(settings, Model(id=args.name, name=args.name), "outside", 0)
    session = Session(Planner(store, ask_hub=True).plan([cell], outside=args.pred.absolute()), store)
    return {} if session.complete() else cell_scores(store, session.cells[0].record)
