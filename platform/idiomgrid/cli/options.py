"""The options that commands share."""

import argparse
import sys
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from idiomgrid.api.tasks.base import task_named
from idiomgrid.errors import InputError, suggest
from idiomgrid.pipeline.grid import Grid, Selection, default_document, find_document, matches, names_a_path
from idiomgrid.spec.base import Overrides
from idiomgrid.spec.benchmark import OUTSIDE, Cell
from idiomgrid.spec.data import data_location
from idiomgrid.spec.loading import parse_yaml
from idiomgrid.store.artifacts import DEFAULT_LOCATION, Store
from idiomgrid.store.cells import CellRecord, read_cells

CELL_NAMES = ("model", "variant", "seed", "benchmark")
DATA_FORMS = "a file, a folder, a quoted pattern, hf://datasets/ORG/NAME or s3://BUCKET/PATH"


def note(message: str) -> None:
    """Progress and warnings go to standard error, which leaves standard output to results."""
    print(message, file=sys.stderr, flush=True)


def pair(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"expected KEY=VALUE, got {text!r}")
    return key.strip(), value.strip()


def store_location(text: str) -> str:
    """Ray deletes a job's --working-dir when the job ends, so a relative store goes into the home folder instead."""
    if "working_dir_files" in Path.cwd().parts and "://" not in text:
        return str(Path.home() / Path(text).expanduser())
    return text


def add_store(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out", type=store_location, default=DEFAULT_LOCATION, metavar="DIR|URI", help="the store (%(default)s)"
    )


def add_selection(parser: argparse.ArgumentParser) -> None:
    help = "keep the cells with this model, variant, seed or benchmark; may be repeated"
    parser.add_argument("--only", type=pair, action="append", default=[], metavar="KEY=VALUE", help=help)


def add_data(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--data", type=data_location, metavar="PATH|URI", help=f"use this data set: {DATA_FORMS}")


def add_set(parser: argparse.ArgumentParser) -> None:
    help = "change a setting, such as training.epochs=5; may be repeated"
    parser.add_argument("--set", type=pair, action="append", default=[], metavar="KEY=VALUE", help=help)


def add_benchmark(parser: argparse.ArgumentParser) -> None:
    help = "a shipped name or a YAML file (%(default)s)"
    parser.add_argument("benchmark", nargs="?", default="quickstart", metavar="BENCHMARK", help=help)
    add_data(parser)
    add_set(parser)
    add_store(parser)
    add_selection(parser)


def _value(key: str, text: str) -> Any:
    """YAML, but for a prompt, whose colons, braces and hashes are its own unless it is quoted."""
    if key.rpartition(".")[2].endswith("prompt") and text not in ("", "null", "~"):
        with suppress(InputError):
            if text[0] == text[-1] and text[0] in "'\"":
                return parse_yaml(text, key)
        return text
    return parse_yaml(text, f"--set {key}")


def with_data(settings: Mapping[str, Any], data: str | Path | None) -> Overrides:
    """A data set that the user names here is found from the working directory, not from the benchmark's file."""
    paths = {"data.path": data or settings.get("data.path")}
    paths |= {key: settings.get(key) for key in ("data.reader", "data.checksums")}
    paths |= {key: settings[key] for key in ("data.source", "data.train") if names_a_path(settings.get(key))}
    return {**settings, **{key: str(data_location(path)) for key, path in paths.items() if path}}


def overrides(args: argparse.Namespace) -> Overrides:
    return with_data({key: _value(key, text) for key, text in args.set}, getattr(args, "data", None))


def chosen(pairs: Iterable[tuple[str, str]], keys: Collection[str]) -> Selection:
    found: dict[str, list[str]] = {}
    for key, value in pairs:
        if key not in keys:
            raise InputError(f"--only {key}: {suggest(key, keys)}")
        found.setdefault(key, []).append(value)
    return found


def selection(args: argparse.Namespace, keys: Collection[str] = (*CELL_NAMES, "cell")) -> Selection:
    return chosen(((key, value) for key, values in args.only for value in values.split(",")), keys)


def task_grid(args: argparse.Namespace) -> Grid:
    """For commands that name a task: the benchmark whose settings they borrow."""
    name = args.benchmark or task_named(args.task).first_benchmark
    grid = Grid(find_document(name) if name else default_document(args.task), overrides(args))
    task = grid.settings().task
    if task != args.task:
        raise InputError(f"{grid.document.path}: its task is {task}, not {args.task}")
    return grid


def load_cells(args: argparse.Namespace) -> list[Cell]:
    return Grid(find_document(args.benchmark), overrides(args)).cells(selection(args, CELL_NAMES))


def selected(records: Sequence[CellRecord], args: argparse.Namespace) -> list[CellRecord]:
    wanted = selection(args)
    return [
        record
        for record in records
        if matches(
            wanted,
            model=record.model,
            variant=record.variant,
            seed=record.seed,
            benchmark=record.benchmark,
            cell=record.id,
        )
    ]


def trained_cell(args: argparse.Namespace, tasks: Collection[str]) -> tuple[Store, CellRecord]:
    """The one cell that --only names. Cells that differ only after training, as in their judges, count as one."""
    store = Store(args.out)
    models: dict[tuple[str, ...], CellRecord] = {}
    for record in selected(read_cells(store), args):
        made = record.artifacts("train") + record.artifacts("predict")
        if record.task in tasks and record.variant != OUTSIDE and all(map(store.has, made)):
            models[tuple(record.artifacts("train") or made)] = record
    if len(models) == 1:
        return store, models.popitem()[1]
    if not models:
        raise InputError(f"{args.out} has no such trained cell of {' or '.join(tasks)}; `idiomgrid run` trains one")
    raise InputError(
        f"{len(models)} cells match; pick one with --only model=, variant=, seed=, benchmark= or cell=:",
        *(f"  {r.benchmark}: {r.model} {r.variant} seed {r.seed} (cell={r.id})" for r in models.values()),
    )
