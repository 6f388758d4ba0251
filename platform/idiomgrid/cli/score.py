"""`idiomgrid score`"""

import argparse
import json
from pathlib import Path

from idiomgrid.cli import options
from idiomgrid.data.splits import parse_split
from idiomgrid.engine.scoring.measuring import Scores
from idiomgrid.errors import InputError
from idiomgrid.pipeline.grid import Grid
from idiomgrid.pipeline.score_files import all_warnings, score_paths
from idiomgrid.spec.benchmark import OUTSIDE, Cell
from idiomgrid.spec.data import data_location
from idiomgrid.spec.model import ModelEntry

CAUTION = "!"


def register(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser("score", help="score anyone's predictions")
    parser.add_argument("task", metavar="TASK", help="a built-in task, or a plug-in of --benchmark")
    parser.add_argument("--gold", dest="data", type=data_location, required=True, metavar="FILE")
    parser.add_argument("--pred", type=Path, required=True, metavar="FILE")
    parser.add_argument(
        "--metrics", metavar="A,B", help="default: the headline and all that need no judge; with --name, all"
    )
    parser.add_argument("--split", help="score only the rows of this split; default: all that have a prediction")
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--name", help="also add the predictions to the leaderboard, under this name")
    parser.add_argument("--benchmark", help="take the plug-ins, split, metrics and judges from this benchmark")
    options.add_set(parser)
    options.add_store(parser)
    parser.set_defaults(handler=score)


def score(args: argparse.Namespace) -> int:
    if args.metrics:
        args.set.append(("scoring.metrics", json.dumps([key.strip() for key in args.metrics.split(",")])))
    if args.name is None:
        scores = score_paths(options.task_grid(args).settings(), args.data, args.pred, args.split)
    else:
        if args.split:
            args.set.append(("evaluation.split", parse_split(args.split)))
        scores = _add_to_leaderboard(args, options.task_grid(args))
    for line in [*scores.notes, *(f"warning: {warning}" for warning in all_warnings(scores))]:
        options.note(line)
    if args.json:
        print(json.dumps(scores))
    else:
        for key, value in scores.items():
            print(f"{key:<19} {value:.6f}" + f" {CAUTION}" * (key in scores.cautions))
    return 0 if scores else 1


def _add_to_leaderboard(args: argparse.Namespace, grid: Grid) -> Scores:
    from idiomgrid.cli.session import Session
    from idiomgrid.engine.scoring.stored import read_summary
    from idiomgrid.pipeline.plan import Planner
    from idiomgrid.pipeline.preflight import writable_store
    from idiomgrid.report.leaderboard import cell_scores

    if not args.name.strip():
        raise InputError("--name is empty")
    store = writable_store(args.out)
    cell = Cell(grid.settings(), ModelEntry(id=args.name, name=args.name), OUTSIDE, 0, plugins=grid.plugins)
    session = Session(Planner(store, ask_hub=True).plan([cell], outside=args.pred.absolute()), store)
    if session.complete():
        return Scores()
    record = session.cells[0].record
    scores, summary = Scores(cell_scores(store, record)), read_summary(store, record.score)
    scores.notes = [f"scored {summary.items} rows ({summary.split})", *summary.notes]
    scores.warnings, scores.cautions = summary.warnings, summary.cautions
    return scores
