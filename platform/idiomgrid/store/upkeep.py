"""Measures and frees what a store holds."""

from collections import Counter
from collections.abc import Collection

from idiomgrid.errors import InputError
from idiomgrid.store.artifacts import Store, is_cache
from idiomgrid.store.cache import caches_in, pack
from idiomgrid.store.cells import CellRecord, read_cells
from idiomgrid.store.curves import checkpoint_key

_STEP_FOLDERS = ("artifacts", "progress", "training")


def _step_of(path: str) -> str:
    return path.split("/")[1].removeprefix(checkpoint_key(""))


def _files(store: Store) -> dict[str, int]:
    """The size of each file that belongs to a step, by its path."""
    sizes: dict[str, int] = {}
    for top in _STEP_FOLDERS:
        sizes |= {f"{top}/{name}": size for name, size in store.files.sizes(top).items()}
    return sizes


def step_sizes(store: Store) -> Counter[str]:
    """The bytes of each step: its artifact, and what it has saved while unfinished."""
    sizes: Counter[str] = Counter()
    for path, size in _files(store).items():
        sizes[_step_of(path)] += size
    return sizes


def all_cells(store: Store) -> list[CellRecord]:
    """For deciding what can go: a damaged cell's weights would look like nobody's."""
    records = read_cells(store)
    damaged = [path for path in store.damage if path.startswith("cells/")]
    if damaged:
        raise InputError(
            f"nothing is deleted while {store.files.shown(damaged[0])} is damaged; repair or delete it first"
        )
    return records


def folders_of(store: Store, keys: Collection[str]) -> Counter[str]:
    """All that these steps have in the store, with its bytes."""
    found: Counter[str] = Counter()
    for path, size in _files(store).items():
        if _step_of(path) in keys:
            found["/".join(path.split("/")[:2])] += size
    return found


def unneeded(store: Store, held: Collection[str], *, caches: bool) -> Counter[str]:
    """The folders that neither a cell nor a running job needs, with their bytes. `held` are the jobs' keys."""
    needed: set[str] = set()
    for record in all_cells(store):
        needed |= {key for key in record.steps if not (caches and is_cache(key))}
    attempts = _current_attempts(store)
    found = Counter[str]()
    for path, size in _files(store).items():
        top, key, *below = path.split("/")
        if _step_of(path) in held:
            continue
        if _step_of(path) not in needed:
            found[f"{top}/{key}"] += size
        elif top == "artifacts" and len(below) > 1 and key in attempts and below[0] != attempts[key]:
            found[f"{top}/{key}/{below[0]}"] += size  # The draft of a step that was killed.
    left_by_ray = store.files.sizes("ray")
    if left_by_ray and not held:
        found["ray"] = sum(left_by_ray.values())
    return found


def _current_attempts(store: Store) -> dict[str, str | None]:
    """The folder that counts for each artifact, if any. Beside a damaged manifest any might, so its key is left out."""
    attempts = {}
    for key in store.files.names("artifacts"):
        manifest = store.manifest(key)
        if f"artifacts/{key}/manifest.json" not in store.damage:
            attempts[key] = manifest.attempt if manifest else None
    return attempts


def free(store: Store, folders: Collection[str]) -> None:
    """Deletes these folders of the store."""
    for folder in folders:
        # The manifest goes first, so that an interruption leaves no artifact that lacks its files.
        store.files.remove(f"{folder}/manifest.json")
        store.files.remove(folder)


def pack_answers(store: Store) -> None:
    """Packs the many small files in which answers and verdicts may lie. No job may be running."""
    for folder in caches_in(store.files):
        pack(store.files, folder)
