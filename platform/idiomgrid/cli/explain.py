"""`idiomgrid explain` and `idiomgrid export`"""

import argparse
from pathlib import Path

from idiomgrid.api.tasks.base import TASKS
from idiomgrid.cli import options
from idiomgrid.errors import InputError
from idiomgrid.pipeline.grid import Grid, find_document
from idiomgrid.plugins import PluginFiles


def register(commands: argparse._SubParsersAction) -> None:
    asking = commands.add_parser("explain", help="ask a trained cell about an idiom")
    asking.add_argument("idiom", metavar="IDIOM")
    asking.add_argument("--image", type=Path, metavar="FILE")
    asking.add_argument(
        "--field", type=options.pair, action="append", default=[], metavar="NAME=TEXT", help="fills the prompt's {NAME}"
    )
    asking.set_defaults(handler=explain)
    exporting = commands.add_parser("export", help="write a trained cell to a folder that loads without Ray")
    exporting.add_argument("folder", type=Path, metavar="FOLDER")
    exporting.set_defaults(handler=export)
    for parser in (asking, exporting):
        options.add_store(parser)
        options.add_selection(parser)
        parser.add_argument("--benchmark", help="load this benchmark's plug-ins, for a cell of a method of your own")


def _load_plugins(args: argparse.Namespace) -> PluginFiles:
    """Reading a store runs no code, so the user names the file that does."""
    plugins = Grid(find_document(args.benchmark)).plugins if args.benchmark else PluginFiles()
    plugins.load()
    return plugins


def explain(args: argparse.Namespace) -> int:
    from idiomgrid.data.pictures import open_picture
    from idiomgrid.data.text import clean

    idiom = clean(args.idiom)
    if not idiom:
        raise InputError("the idiom is empty")
    picture = open_picture(args.image) if args.image else None
    _load_plugins(args)
    of_idioms = [name for name, task in TASKS.items() if task.record_type.model_fields.keys() >= {"idiom", "meaning"}]
    store, record = options.trained_cell(args, of_idioms)

    from idiomgrid.compute.device import default_device
    from idiomgrid.models.hf.trained import load_cell

    pipeline = load_cell(store, record)
    pipeline.network.to(default_device()).merge_lora()
    print(pipeline.explain(idiom, picture, **dict(args.field)))
    return 0


def export(args: argparse.Namespace) -> int:
    if args.folder.is_file() or any(args.folder.glob("*")):
        raise InputError(f"{args.folder}: not empty; name a new folder")
    plugins = _load_plugins(args)
    store, record = options.trained_cell(args, [name for name in TASKS if TASKS[name].has_prompt])

    from idiomgrid.models import export
    from idiomgrid.models.hf.trained import load_cell

    cell = load_cell(store, record)
    export.export(cell, args.folder, plugins.files if cell.architecture.method_source else ())
    options.note(f"Exported {record.model} {record.variant} seed {record.seed} to {args.folder}")
    return 0
