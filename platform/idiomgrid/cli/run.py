"""`idiomgrid run`"""

import argparse

from idiomgrid.cli import options


def register(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser("run", help="run what is missing of a benchmark, and print its leaderboard")
    options.add_benchmark(parser)
    parser.set_defaults(handler=run)


def run(args: argparse.Namespace) -> int:
    from idiomgrid.cli.session import run_grid
    from idiomgrid.report.terminal import print_leaderboard

    session = run_grid(options.load_cells(args), args.out)
    print_leaderboard(session.store, [planned.record for planned in session.cells])
    return 1 if session.failed else 0
