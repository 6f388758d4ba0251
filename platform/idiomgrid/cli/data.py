"""`idiomgrid data`"""

import argparse
import json
from collections import Counter
from typing import Any, Literal, get_args, get_origin

from idiomgrid.api.tasks.base import TASKS
from idiomgrid.cli import options
from idiomgrid.data.duplicates import leak_warnings, leaks
from idiomgrid.data.records import Dataset, Record
from idiomgrid.data.splits import partitions
from idiomgrid.errors import InputError
from idiomgrid.pipeline.importing import Source
from idiomgrid.spec.benchmark import Cell
from idiomgrid.spec.data import data_location

_IF_SET = (
    "fold",
    "validation_folds",
    "other_meanings",
    "other_explanations",
    "more_images",
    "option_images",
    "option_kinds",
)


def register(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser("data", help="check a data set and summarise it")
    parser.add_argument("task", metavar="TASK", help=", ".join(TASKS))
    parser.add_argument("data", type=data_location, metavar="PATH|URI", help=options.DATA_FORMS)
    parser.add_argument("--json", action="store_true", help="print the cleaned records, one a line")
    parser.add_argument(
        "--show-prompt", action="store_true", help="show one example as the first model is trained on it"
    )
    parser.add_argument("--benchmark", help="take settings and models from this; default: the task's first")
    options.add_set(parser)
    options.add_selection(parser)
    parser.set_defaults(handler=data)


def data(args: argparse.Namespace) -> int:
    grid = options.task_grid(args)
    dataset = Source(args.task, grid.settings().data).read(decode_pictures=True)
    for warning in [*dataset.warnings, *leak_warnings(leaks(partitions(dataset.records, "test")))]:
        options.note(f"warning: {warning}")
    if args.json:
        for record in dataset.records:
            fields = record.model_dump(mode="json")
            shown = {name: value for name, value in fields.items() if value is not None or name not in _IF_SET}
            print(json.dumps(shown, ensure_ascii=False))
    elif args.show_prompt:
        _show_prompt(args.task, grid.cells(options.selection(args, ["model"]))[0], dataset)
    else:
        _summarise(dataset)
    return 0


def _counted_fields(record_type: type[Record]) -> list[str]:
    """The fields that hold one of a few values: those that are typed as a Literal, and the gold labels."""
    typed = [name for name, field in record_type.model_fields.items() if _has_literal(field.annotation)]
    return list(dict.fromkeys(["split", "language", *typed, *record_type.labels.values(), "label"]))


def _has_literal(annotation: Any) -> bool:
    return get_origin(annotation) is Literal or any(map(_has_literal, get_args(annotation)))


def _summarise(dataset: Dataset[Any]) -> None:
    print(f"{len(dataset.records)} records, {len(dataset.pictures)} pictures")
    for field in _counted_fields(type(dataset.records[0])):
        values = [getattr(record, field, None) for record in dataset.records]
        counts = Counter(part for value in values for part in (value if isinstance(value, tuple) else [value]) if part)
        if counts:
            print(f"{field}: {', '.join(f'{value} {count}' for value, count in counts.most_common())}")
    folds = Counter(record.fold for record in dataset.records if record.fold is not None)
    if folds:
        print(f"rows in each of {len(folds)} folds: {', '.join(str(folds[fold]) for fold in sorted(folds))}")
    if dataset.columns:
        print("columns:")
        width = min(max(len(heading) for heading, _ in dataset.columns), 30)
        for heading, fate in dataset.columns:
            print(f"  {heading:<{width}}  {fate}")


def _show_prompt(task: str, cell: Cell, dataset: Dataset[Any]) -> None:
    if not TASKS.named(task).has_prompt:
        raise InputError(f"--show-prompt: the models of {task} are not trained on a prompt")
    from idiomgrid.pipeline.preview import rendered_example

    options.note(f"{cell.model.name} learns the text within ⟦ ⟧:")
    runs = rendered_example(task, cell, dataset)
    print("".join(f"⟦{text}⟧" if supervised else text for text, supervised in runs))
