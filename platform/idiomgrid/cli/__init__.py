"""The command line. Each command is a module here, which imports what is slow only when it runs."""

import argparse
import atexit
import gc
import io
import logging
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

import idiomgrid
from idiomgrid.errors import InputError, StepError, redacted

COMMANDS = (
    "run",
    "plan",
    "sweep",
    "report",
    "score",
    "validity",
    "data",
    "explain",
    "rank",
    "serve",
    "ui",
    "ratings",
    "store",
)
MAX_ERRORS = 200
_QUIET = {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "HF_HUB_VERBOSITY": "error",
    "DISABLE_SAFETENSORS_CONVERSION": "1",
    "TRANSFORMERS_VERBOSITY": "error",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(redacted(message))


def quieten_libraries() -> None:
    for name, value in _QUIET.items():
        os.environ.setdefault(name, value)
    logging.getLogger("httpx").setLevel(logging.WARNING)
    logging.getLogger("DeepSpeed").disabled = True  # It writes to standard output, which is for results.


def main(arguments: Sequence[str] | None = None) -> int:
    """Gives the exit status: 0 done, 1 some cell failed, 2 bad input."""
    quieten_libraries()
    # Importing torch and MLflow makes a million objects. Searching them for garbage takes seconds, also at exit.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    parser = _Parser(prog="idiomgrid", description=idiomgrid.__doc__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in COMMANDS:
        import_module(f"{__name__}.{name}").register(commands)
    args = parser.parse_args(arguments)
    try:
        return args.handler(args)
    except (InputError, StepError) as error:
        lines = str(error).splitlines()
        for line in lines[:MAX_ERRORS]:
            print(f"error: {line}", file=sys.stderr)
        if lines[MAX_ERRORS:]:
            print(f"error: and {len(lines) - MAX_ERRORS} more", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        print("Stopped. The same command continues from here.", file=sys.stderr)
        return 128 + signal.SIGINT
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
