"""`idiomgrid rank`"""

import argparse
from pathlib import Path

from idiomgrid.cli import options


def register(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser("rank", help="rank AdMIRe rows with a trained cell")
    parser.add_argument("files", type=Path, nargs="+", metavar="FILE", help="AdMIRe tables, with or without answers")
    parser.add_argument("--to", type=Path, required=True, metavar="OUT.tsv|OUT.zip", help="the submission to write")
    options.add_store(parser)
    options.add_selection(parser)
    parser.set_defaults(handler=rank)


def rank(args: argparse.Namespace) -> int:
    from idiomgrid.tasks.admire.submitting import rank_files

    store, record = options.trained_cell(args, ["admire"])
    for line in rank_files(store, record, args.files, args.to):
        options.note(line)
    return 0
