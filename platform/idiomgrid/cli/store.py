"""`idiomgrid store`"""

import argparse
import json
import sys
from collections import Counter
from collections.abc import Callable, Collection, Sequence

from rich.filesize import decimal

from idiomgrid.cli import options
from idiomgrid.errors import InputError
from idiomgrid.store import upkeep
from idiomgrid.store.artifacts import Store
from idiomgrid.store.cells import CellRecord, read_cells
from idiomgrid.store.leases import LEASE_SECONDS, held_keys, holding

Removal = tuple[Sequence[CellRecord], Counter[str]]
"""Cells, and folders with their bytes."""


def register(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser("store", help="list, remove or merge a store's cells, and free space")
    actions = parser.add_subparsers(required=True, metavar="ACTION")
    listing = actions.add_parser("list", help="show the cells with their ids and sizes")
    removing = actions.add_parser("remove", help="delete the cells that --only names, and what only they need")
    merging = actions.add_parser("merge", help="take in another store's cells")
    cleaning = actions.add_parser("clean", help="delete what no cell needs")
    listing.add_argument("--json", action="store_true", help="print JSON")
    merging.add_argument("other", metavar="OTHER", help="a folder or an s3:// URI, which is only read")
    cleaning.add_argument("--caches", action="store_true", help="also delete cached tokens and features")
    for action, handler in {listing: list_cells, removing: remove, merging: merge, cleaning: clean}.items():
        options.add_store(action)
        action.set_defaults(handler=handler)
    for action in (listing, removing, merging):
        options.add_selection(action)
    for action in (removing, cleaning):
        action.add_argument("--dry-run", action="store_true", help="only say what would go")
        action.add_argument("--yes", action="store_true", help="do not ask, as it otherwise does on a terminal")


def _existing(location: str) -> Store:
    if not (store := Store(location)).exists:
        raise InputError(f"{location}: there is no store here")
    return store


def _named(record: CellRecord) -> str:
    return f"{record.id}  {record.benchmark}: {record.model} {record.variant} seed {record.seed}"


def list_cells(args: argparse.Namespace) -> int:
    store = _existing(args.out)
    records, sizes = read_cells(store), upkeep.step_sizes(store)
    users = Counter(key for record in records for key in record.steps)
    rows = []
    for record in options.selected(records, args):
        scores = store.manifest(record.score)
        state = "unfinished" if not scores else "done" if store.is_final(scores) else "incomplete"
        size = sum(sizes[key] for key in record.steps)
        own = sum(sizes[key] for key in record.steps if users[key] == 1)
        names = record.model_dump(include={"id", "benchmark", "model", "variant", "seed", "last_run"})
        rows.append(names | {"state": state, "bytes": size, "own_bytes": own})
        if not args.json:
            print(f"{_named(record)}  ({state}, {decimal(size)}, of which {decimal(own)} its own)")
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
        if not (going := options.selected(records, args)):
            raise InputError(f"{args.out} has no such cell; `idiomgrid store list` shows them")
        if busy := [record for record in going if record.score in held]:
            wait = f"If that job was killed, try again in {LEASE_SECONDS // 60} minutes"
            raise InputError(*(f"a running job needs {_named(record)}. {wait}" for record in busy))
        ids = {record.id for record in going}
        kept = {*held, *(key for record in records if record.id not in ids for key in record.steps)}
        return going, upkeep.folders_of(store, {key for record in going for key in record.steps} - kept)

    _delete(store, removal, args)
    return 0


def clean(args: argparse.Namespace) -> int:
    store = _existing(args.out)
    _delete(store, lambda held: ([], upkeep.unneeded(store, held, caches=args.caches)), args)
    return 0


def _delete(store: Store, removal: Callable[[Collection[str]], Removal], args: argparse.Namespace) -> None:
    """Says what will go, and deletes whatever of that is still free to go once the user has agreed."""
    with held_keys(store) as held:
        records, folders = removal(held)
    for line in [
        *(f"cell {_named(each)}" for each in records),
        *(f"{f}  {decimal(folders[f])}" for f in sorted(folders)),
    ]:
        print(line)
    print(f"{len(records)} cells and {decimal(folders.total())} {'would' if args.dry_run else 'will'} go", flush=True)
    if args.dry_run or not (records or folders):
        return
    if sys.stdin.isatty() and not args.yes and input("Delete them? [y/N] ").strip().lower() not in ("y", "yes"):
        print("Nothing was deleted")
        return
    with held_keys(store) as held:
        now, free = removal(held)
        if {record.id for record in now} != {record.id for record in records}:
            raise InputError("the store's cells have changed meanwhile, so nothing was deleted; try again")
        for record in records:
            store.files.remove(f"cells/{record.id}.json")
        upkeep.free(store, free.keys() & folders.keys())


def merge(args: argparse.Namespace) -> int:
    from idiomgrid.pipeline.preflight import writable_store

    other = _existing(args.other)
    if not (records := options.selected(read_cells(other), args)):
        raise InputError(f"{args.other} has no such cell; `idiomgrid store list --out {args.other}` shows them")
    store = writable_store(args.out)
    with holding(store, {key for record in records for key in record.steps}):
        merged = upkeep.merge(store, other, records)
    print(f"{merged.cells} cells and {merged.artifacts} artifacts were added to {store.files.location}")
    if merged.left_out:
        options.note(
            f"{len(merged.left_out)} artifacts were left out, as they are damaged or were made from other weights or "
            "answers than this store has. `idiomgrid run` of their benchmark makes them from this store's"
        )
    return 0
