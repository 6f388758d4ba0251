"""`idiomgrid run`"""

import argparse

from idiomgrid.cli import options


def register(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser("run", help="run what is missing of a benchmark, and print its leaderboard")
    options.add_benchmark(parser)
    parser.set_defaults(handler=run)


def run(args: argparse.Namespace) -> int:
    from idiomgrid.cli.session import Session
    from idiomgrid.pipeline.plan import Planner
    from idiomgrid.pipeline.preflight import writable_store
    from idiomgrid.report.terminal import print_leaderboard

    cells = options.load_cells(args)
    store = writable_store(args.out)
    session = Session(Planner(store, ask_hub=True).plan(cells), store)
    status = session.complete()
    print_leaderboard(store, [planned.record for planned in session.cells])
    return status
