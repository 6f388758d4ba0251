"""`idiomgrid rank`, for the tasks that have a method `rank_files`."""

import argparse
from pathlib import Path

from idiomgrid.api.tasks.base import TASKS
from idiomgrid.cli import options
from idiomgrid.pipeline.grid import Grid, find_document


def register(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser("rank", help="rank AdMIRe rows with a trained cell")
    parser.add_argument("files", type=Path, nargs="+", metavar="FILE", help="AdMIRe tables, with or without answers")
    parser.add_argument("--to", type=Path, required=True, metavar="OUT.tsv|OUT.zip", help="the submission to write")
    help = "rank each row with only the folds that never saw its compound, and refuse if there are none"
    parser.add_argument("--unseen", action="store_true", help=help)
    options.add_store(parser)
    options.add_selection(parser)
    parser.add_argument("--benchmark", help="load this benchmark's plug-ins, for a cell of a ranker of your own")
    parser.set_defaults(handler=rank)


def rank(args: argparse.Namespace) -> int:
    from idiomgrid.compute.kernels import use_fastest_kernels
    from idiomgrid.engine.stored_cell import StoredCell

    if args.benchmark:
        Grid(find_document(args.benchmark)).plugins.load()
    rankers = {name: task.rank_files for name, task in TASKS.items() if hasattr(task, "rank_files")}
    store, record = options.trained_cell(args, rankers)
    use_fastest_kernels()
    for line in rankers[record.task](StoredCell(store, record), args.files, args.to, unseen=args.unseen):
        options.note(line)
    return 0
