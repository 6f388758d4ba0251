"""`idiomgrid serve`"""

import argparse
import signal
import threading
from contextlib import suppress

from idiomgrid.cli import options
from idiomgrid.errors import InputError
from idiomgrid.pipeline.grid import Grid, find_document


def register(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser("serve", help="host a benchmark's judges over HTTP")
    help = "a shipped name or a YAML file (%(default)s)"
    parser.add_argument("benchmark", nargs="?", default="quickstart", metavar="BENCHMARK", help=help)
    parser.add_argument("--host", default="127.0.0.1", help="any but loopback needs a bearer token (%(default)s)")
    parser.add_argument("--port", type=int, default=8000, help="0 takes a free one (%(default)s)")
    options.add_set(parser)
    options.add_store(parser)
    parser.set_defaults(handler=serve)


def serve(args: argparse.Namespace) -> int:
    from idiomgrid.api.judge import signature
    from idiomgrid.cluster.serve import hosted, pinned
    from idiomgrid.judges.guard import token_for

    grid = Grid(find_document(args.benchmark), options.overrides(args))
    benchmark = grid.settings()
    if not benchmark.judges.by_role:
        raise InputError(f"{args.benchmark} has no judges to host")
    token_for(args.host, benchmark.judges)
    judges = pinned(benchmark.judges, args.out)
    for role, judge in judges.by_role.items():
        options.note(f"starting the {role} judge: {signature(role, judge)}")
    with hosted(judges, benchmark.scoring, args.host, args.port, grid.plugins) as url, suppress(KeyboardInterrupt):
        # After Ray has set its own handler, which would exit without freeing the judges.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        options.note(f"ready; the routes are described at {url}/docs. Ctrl-C stops the judges.")
        print(url, flush=True)
        threading.Event().wait()
    return 0
