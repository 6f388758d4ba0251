"""`idiomgrid ui`"""

import argparse
import signal
import sys
import webbrowser

from idiomgrid.cli import options
from idiomgrid.errors import InputError, StepError
from idiomgrid.store.artifacts import Store
from idiomgrid.store.cells import read_cells


def register(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser("ui", help="open MLflow on the store, rebuilding any run that it lacks")
    options.add_store(parser)
    parser.add_argument("--port", type=int, default=5000, help="on 127.0.0.1 (%(default)s)")
    parser.add_argument(
        "--tracking-uri", metavar="URI", help="another MLflow (MLFLOW_TRACKING_URI, or the store's own)"
    )
    parser.add_argument("--no-browser", action="store_true", help="only print the address")
    parser.set_defaults(handler=ui)


def ui(args: argparse.Namespace) -> int:
    from idiomgrid.report.html import log_page
    from idiomgrid.report.results import read_results
    from idiomgrid.report.tracking import Tracker, TrackingError
    from idiomgrid.report.tracking.app import OPENING_PAGE
    from idiomgrid.report.tracking.server import HOST, serving

    store = Store(args.out)
    records = read_cells(store)
    if not records:
        raise InputError(f"{args.out} holds no cells; `idiomgrid run` makes some, and --out names another store")
    scored = [result.record for result in read_results(store, records)]
    newest = max(scored or records, key=lambda record: record.last_run or record.created)
    tracker = Tracker(store, args.tracking_uri)
    options.note(f"Bringing MLflow up to date at {tracker.location}")
    try:
        if tracker.sync(scored) or not tracker.address(newest):
            log_page(tracker, scored)
        view = tracker.address(newest) or ""
    except TrackingError as error:
        raise StepError(str(error)) from error
    if tracker.backend.is_server:
        _show(f"{tracker.location.rstrip('/')}/{view}", args)
        return 0
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda *_: sys.exit(0))
    with serving(tracker.backend, args.port) as server:
        try:
            _show(f"http://{HOST}:{args.port}{OPENING_PAGE}{view}", args)
            options.note("Ctrl-C stops MLflow.")
            server.wait()
        except KeyboardInterrupt:
            return 0
    raise StepError("MLflow stopped by itself")


def _show(address: str, args: argparse.Namespace) -> None:
    print(address, flush=True)
    if sys.stdout.isatty() and not args.no_browser:
        webbrowser.open(address)
