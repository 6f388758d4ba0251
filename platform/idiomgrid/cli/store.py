"""`idiomgrid store`"""

import argparse
import json
import sys
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from rich.filesize import decimal

from idiomgrid.cli import options
from idiomgrid.errors import InputError
from idiomgrid.store import merging, upkeep
from idiomgrid.store.artifacts import Store
from idiomgrid.store.cells import CellRecord, read_cells
from idiomgrid.store.leases import LEASE_SECONDS, held_keys, holding, leased_keys


class Removal(NamedTuple):
    """What a command would delete."""

    cells: Sequence[CellRecord]
    folders: Counter[str]
    """With the bytes of each."""


def register(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser("store", help="list, remove or merge a store's cells, and free space")
    actions = parser.add_subparsers(required=True, metavar="ACTION")
    listing = actions.add_parser("list", help="show the cells with their ids and sizes")
    removing = actions.add_parser("remove", help="delete the cells that --only names, and what only they need")
    joining = actions.add_parser("merge", help="take in another store's cells")
    cleaning = actions.add_parser("clean", help="delete what no cell needs")
    listing.add_argument("--json", action="store_true", help="print JSON")
    joining.add_argument("other", metavar="OTHER", help="a folder or an s3:// URI, which is only read")
    cleaning.add_argument("--caches", action="store_true", help="also delete cached tokens and features")
    for action, handler in {listing: list_cells, removing: remove, joining: merge, cleaning: clean}.items():
        options.add_store(action)
        action.set_defaults(handler=handler)
    for action in (listing, removing, joining):
        options.add_selection(action)
    for action in (removing, cleaning):
        action.add_argument("--dry-run", action="store_true", help="only say what would go")
        action.add_argument("--yes", action="store_true", help="do not ask, as it otherwise does on a terminal")


def _existing(location: str) -> Store:
    store = Store(location)
    if not store.exists:
        raise InputError(f"{location}: there is no store here")
    return store


def _state(store: Store, record: CellRecord) -> str:
    scores = store.manifest(record.score)
    if scores is None:
        return "unfinished"
    return "done" if store.is_final(scores) else "incomplete"


def list_cells(args: argparse.Namespace) -> int:
    store = _existing(args.out)
    records, sizes = read_cells(store), upkeep.step_sizes(store)
    users = Counter(key for record in records for key in record.steps)
    rows = []
    for record in options.selected(records, args):
        state = _state(store, record)
        size = sum(sizes[key] for key in record.steps)
        own = sum(sizes[key] for key in record.steps if users[key] == 1)
        names = record.model_dump(include={"id", "benchmark", "model", "variant", "seed", "last_run"})
        rows.append(names | {"state": state, "bytes": size, "own_bytes": own})
        if not args.json:
            print(f"{record.label}  ({state}, {decimal(size)}, of which {decimal(own)} its own)")
    spare = decimal(sum(size for key, size in sizes.items() if key not in users))
    summary = f"{len(records)} cells and {decimal(sizes.total())} in all, of which {spare} belong to no cell"
    print(json.dumps(rows) if args.json else summary)
    return 0


def remove(args: argparse.Namespace) -> int:
    if not args.only:
        raise InputError("say which cells to remove, as in --only variant=finetune or --only cell=ID")
    store = _existing(args.out)

    def removal(held: Collection[str]) -> Removal:
        records = upkeep.all_cells(store)
        going = options.selected(records, args)
        if not going:
            raise InputError(f"{args.out} has no such cell; `idiomgrid store list` shows them")
        busy = [record for record in going if record.score in held]
        if busy:
            wait = f"If that job was killed, try again in {LEASE_SECONDS // 60} minutes"
            raise InputError(*(f"a running job needs {record.label}. {wait}" for record in busy))
        going_ids = {record.id for record in going}
        kept = {key for record in records if record.id not in going_ids for key in record.steps}
        freed = {key for record in going for key in record.steps} - kept - set(held)
        return Removal(going, upkeep.folders_of(store, freed))

    _delete(store, removal, args)
    return 0


def clean(args: argparse.Namespace) -> int:
    store = _existing(args.out)
    if _delete(store, lambda held: Removal([], upkeep.unneeded(store, held, caches=args.caches)), args):
        with held_keys(store) as held:
            if not held:
                upkeep.pack_answers(store)
    return 0


def _delete(store: Store, find: Callable[[Collection[str]], Removal], args: argparse.Namespace) -> bool:
    """Says what will go, and deletes whatever of that is still free to go once the user has agreed.

    `find` is given the keys that running jobs need. The result is False after a dry run or a refusal.
    """
    shown = find(leased_keys(store))
    for record in shown.cells:
        print(f"cell {record.label}")
    for folder, size in sorted(shown.folders.items()):
        print(f"{folder}  {decimal(size)}")
    tense = "would" if args.dry_run else "will"
    print(f"{len(shown.cells)} cells and {decimal(shown.folders.total())} {tense} go", flush=True)
    if args.dry_run:
        return False
    if not (shown.cells or shown.folders):
        return True
    if sys.stdin.isatty() and not args.yes and input("Delete them? [y/N] ").strip().lower() not in ("y", "yes"):
        print("Nothing was deleted")
        return False
    with held_keys(store) as held:
        now = find(held)
        if {record.id for record in now.cells} != {record.id for record in shown.cells}:
            raise InputError("the store's cells have changed meanwhile, so nothing was deleted; try again")
        for record in shown.cells:
            store.files.remove(f"cells/{record.id}.json")
        upkeep.free(store, now.folders.keys() & shown.folders.keys())
    return True


def merge(args: argparse.Namespace) -> int:
    from idiomgrid.pipeline.preflight import writable_store

    other = _existing(args.other)
    records = options.selected(read_cells(other), args)
    if not records:
        raise InputError(f"{args.other} has no such cell; `idiomgrid store list --out {args.other}` shows them")
    store = writable_store(args.out)
    with holding(store, {key for record in records for key in record.steps}):
        merged = merging.merge(store, other, records)
    print(f"{merged.cells} cells and {merged.artifacts} artifacts were added to {store.files.location}")
    for conflict in merged.conflicts:
        options.note(f"conflict: {conflict}")
    if merged.left_out:
        options.note(
            f"{len(merged.left_out)} artifacts were left out, as they are damaged or rest on a conflict. "
            "`idiomgrid run` of their benchmark makes them from this store's"
        )
    return 0
