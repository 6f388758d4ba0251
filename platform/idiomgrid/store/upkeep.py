"""Measures, frees and merges what a store holds."""

import json
import shutil
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from idiomgrid.errors import InputError
from idiomgrid.store.artifacts import DamagedArtifactError, Manifest, Store, is_cache
from idiomgrid.store.cells import CellRecord, read_cell, read_cells, save_cell
from idiomgrid.store.curves import CURVE_FILE, checkpoint_key

_STEP_FOLDERS = ("artifacts", "progress", "training")
_SHARED_FOLDERS = ("pins", "verdicts", "answers", "ratings", "costs")
"""Their files are named by content or at random, so two stores' files of one name can stand for each other."""


def _step_of(path: str) -> str:
    return path.split("/")[1].removeprefix(checkpoint_key(""))


def _files(store: Store) -> dict[str, int]:
    return {f"{top}/{name}": size for top in _STEP_FOLDERS for name, size in store.files.sizes(top).items()}


def step_sizes(store: Store) -> Counter[str]:
    """The bytes of each step: its artifact, and what it has saved while unfinished."""
    sizes: Counter[str] = Counter()
    for path, size in _files(store).items():
        sizes[_step_of(path)] += size
    return sizes


def all_cells(store: Store) -> list[CellRecord]:
    """For deciding what can go: a damaged cell's weights would look like nobody's."""
    records = read_cells(store)
    if damaged := [path for path in store.damage if path.startswith("cells/")]:
        raise InputError(
            f"nothing is deleted while {store.files.shown(damaged[0])} is damaged; mend or delete it first"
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
    needed = {key for record in all_cells(store) for key in record.steps if not (caches and is_cache(key))}
    files, found = _files(store), Counter[str]()
    manifests = {key: store.manifest(key) for key in store.files.names("artifacts")}
    # Beside a damaged manifest, any folder might be the artifact itself.
    attempts = {
        key: manifest and manifest.attempt
        for key, manifest in manifests.items()
        if f"artifacts/{key}/manifest.json" not in store.damage
    }
    for path, size in files.items():
        step, (top, key, *below) = _step_of(path), path.split("/")
        if step in held:
            continue
        if step not in needed:
            found[f"{top}/{key}"] += size
        elif top == "artifacts" and below[1:] and below[0] != attempts.get(key, below[0]):
            found[f"{top}/{key}/{below[0]}"] += size  # The draft of a step that was killed.
    if not held and (left_by_ray := store.files.sizes("ray")):
        found["ray"] = sum(left_by_ray.values())
    return found


def free(store: Store, folders: Collection[str]) -> None:
    for folder in folders:
        # The manifest goes first, so that an interruption leaves no artifact that lacks its files.
        store.files.remove(f"{folder}/manifest.json")
        store.files.remove(folder)


@dataclass
class Merged:
    cells: int = 0
    artifacts: int = 0
    left_out: list[str] = field(default_factory=list)
    """Artifacts that are damaged, or were made from other weights or answers than this store has under their keys."""


def merge(store: Store, other: Store, records: Sequence[CellRecord]) -> Merged:
    """Takes in the other store's cells, and what they need. What this store has finished stays; caches stay behind."""
    merged, differing = Merged(), set[str]()
    for key in {key: None for record in records for key in record.steps}:  # Inputs come first.
        if not (theirs := other.manifest(key)):
            continue
        ours, inputs = store.manifest(key), theirs.recipe.get("inputs")
        if is_cache(key):
            store.files.write_once(f"costs/{key}.json", json.dumps(other.cost(key)).encode())
        elif ours and (store.has(key) or not other.has(key)):
            if key.startswith(("train", "predict", "judge")) and _content(ours) != _content(theirs):
                differing.add(key)
        elif (isinstance(inputs, dict) and differing & {*inputs.values()}) or not _take(store, other, theirs):
            differing.add(key)
            merged.left_out.append(key)
        else:
            merged.artifacts += 1
    sweeps = [f"sweeps/{name}" for name in set(other.files.names("sweeps")) - set(store.files.names("sweeps"))]
    for folder in [*_SHARED_FOLDERS, *sweeps]:
        for name in other.files.sizes(folder).keys() - store.files.sizes(folder).keys():
            is_hidden = any(part.startswith(".") for part in name.split("/"))
            if not is_hidden and (content := other.files.read(f"{folder}/{name}")) is not None:
                store.files.write(f"{folder}/{name}", content)
    for record in records:
        if read_cell(store, record.id) is None:
            save_cell(store, record)
            merged.cells += 1
    return merged


def _content(manifest: Manifest) -> dict[str, str]:
    """A loss curve has timings, which never agree."""
    return {name: digest for name, digest in manifest.digests.items() if name != CURVE_FILE}


def _take(store: Store, other: Store, manifest: Manifest) -> bool:
    try:
        source = other.open(manifest.key)
    except DamagedArtifactError:
        return False
    with store.create(manifest.key, manifest.recipe) as draft:
        draft.meta, draft.partial, draft.format = manifest.meta, manifest.partial, manifest.format
        for name in manifest.digests:
            (draft.folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source / name, draft.folder / name)
    return True
