"""`idiomgrid explain` and `idiomgrid export`"""

import argparse
from pathlib import Path

from idiomgrid.cli import options
from idiomgrid.errors import InputError


def register(commands: argparse._SubParsersAction) -> None:
    asking = commands.add_parser("explain", help="ask a trained cell about an idiom")
    asking.add_argument("idiom", metavar="IDIOM")
    asking.add_argument("--image", type=Path, metavar="FILE")
    asking.set_defaults(handler=explain)
    exporting = commands.add_parser("export", help="write a trained cell to a folder that loads without Ray")
    exporting.add_argument("folder", type=Path, metavar="FOLDER")
    exporting.set_defaults(handler=export)
    for parser in (asking, exporting):
        options.add_store(parser)
        options.add_selection(parser)


def explain(args: argparse.Namespace) -> int:
    from idiomgrid.data.pictures import open_picture
    from idiomgrid.data.text import clean

    if not (idiom := clean(args.idiom)):
        raise InputError("the idiom is empty")
    picture = open_picture(args.image) if args.image else None
    store, record = options.trained_cell(args, ["explain"])

    from idiomgrid.models.device import default_device
    from idiomgrid.tasks.generative.trained import load_cell

    pipeline = load_cell(store, record)
    pipeline.explainer.to(default_device()).merge_lora()
    print(pipeline.explain(idiom, picture))
    return 0


def export(args: argparse.Namespace) -> int:
    if args.folder.is_file() or any(args.folder.glob("*")):
        raise InputError(f"{args.folder}: not empty; name a new folder")
    store, record = options.trained_cell(args, ["explain", "entail"])

    from idiomgrid.models import export
    from idiomgrid.tasks.generative.trained import load_cell

    cell = load_cell(store, record)
    export.export(cell.explainer, cell.architecture, cell.prompt_template, cell.generation, args.folder)
    options.note(f"Exported {record.model} {record.variant} seed {record.seed} to {args.folder}")
    return 0
