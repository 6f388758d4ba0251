"""Takes another store's cells into this one, and never mixes what the two disagree on.

One recipe can give two results: an endpoint's model is changed, or a GPU sums in another order. This store's result
then stays, the conflict is named, and nothing that rests on the other's result is taken.
"""

import json
import math
import shutil
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from idiomgrid.store.artifacts import Store, is_cache
from idiomgrid.store.cache import caches_in, read_entries, write_entries
from idiomgrid.store.cells import CellRecord, read_cell, save_cell
from idiomgrid.store.curves import CURVE_FILE
from idiomgrid.store.manifests import DamagedArtifactError, Manifest

_NOT_THE_ANSWER = {"usage", "answer_tokens", "had_room", "tokens", "raw"}
"""The fields that tell what an answer or a verdict cost, or how it was worded before it was read."""
_RESULTS = {"train": "weights", "predict": "predictions", "judge": "verdicts", "score": "scores"}


@dataclass
class Merged:
    """What a merge did."""

    cells: int = 0
    artifacts: int = 0
    conflicts: list[str] = field(default_factory=list)
    """A sentence for each cell, cache, pin and sweep on which the stores disagree."""
    left_out: list[str] = field(default_factory=list)
    """The keys of the artifacts that this store lacks still, as they are damaged or rest on a conflict."""


def merge(store: Store, other: Store, records: Sequence[CellRecord]) -> Merged:
    """Takes these cells of the other store, with their artifacts, and all its answers, verdicts, pins and sweeps."""
    merged = Merged()
    _merge_cells(store, other, records, merged)
    for folder in caches_in(other.files):
        _merge_cache(store, other, folder, merged)
    for name in _copy_missing(store, other, "pins"):
        ours, theirs = (one.files.read(f"pins/{name}") or b"" for one in (store, other))
        merged.conflicts.append(
            f"pins/{name}: a model is pinned as {ours.decode(errors='replace')} here and as "
            f"{theirs.decode(errors='replace')} there. Runs keep to this store's pin"
        )
    for folder in ("ratings", "costs", "checks"):
        _copy_missing(store, other, folder)
    for name in other.files.names("sweeps"):
        _merge_sweep(store, other, f"sweeps/{name}", merged)
    return merged


def _merge_cells(store: Store, other: Store, records: Sequence[CellRecord], merged: Merged) -> None:
    keys = dict.fromkeys(key for record in records for key in record.steps)  # Inputs come first.
    theirs = _manifests(other, keys)
    differing = _differing(store, other, theirs)
    # A cell is left out whole if its model differs. If only a judge does, its trainings and predictions are sound.
    of_models = {key for key in differing if _is_a_models_work(theirs[key])}
    taken = [record for record in records if of_models.isdisjoint(record.steps)]
    wanted = {key for record in taken for key in record.steps}
    unusable = set(differing)
    for key, manifest in theirs.items():
        if is_cache(key):
            store.files.write_once(f"costs/{key}.json", json.dumps(other.cost(key)).encode())
        elif store.manifest(key) and (store.has(key) or not other.has(key)):
            continue
        elif key in wanted and unusable.isdisjoint([key, *manifest.input_keys]) and _take(store, other, manifest):
            merged.artifacts += 1
        else:
            unusable.add(key)
            merged.left_out.append(key)
    for record in taken:
        if read_cell(store, record.id) is None:
            save_cell(store, record)
            merged.cells += 1
    for record in records:
        conflicting = [key for key in record.steps if key in differing]
        if conflicting:
            merged.conflicts.append(_describe_conflict(store, other, record, conflicting))


def _manifests(store: Store, keys: Iterable[str]) -> dict[str, Manifest]:
    """Those that the store has of these artifacts, by key."""
    found = {key: store.manifest(key) for key in keys}
    return {key: manifest for key, manifest in found.items() if manifest}


def _is_a_models_work(manifest: Manifest) -> bool:
    return manifest.key.startswith("train") or "predictions.parquet" in manifest.digests


def _differing(store: Store, other: Store, theirs: dict[str, Manifest]) -> set[str]:
    """The keys of the other's artifacts that cannot stand for this store's."""
    ours = _manifests(store, store.files.names("artifacts"))
    results = {key: manifest for key, manifest in theirs.items() if key.startswith(tuple(_RESULTS))}
    compared = {key for key in results if key in ours and store.has(key) and other.has(key)}
    differing = {key for key in compared if not _same_result(store, other, ours[key], theirs[key])}
    # Where this store has lost an artifact but kept what was made from it, only that can show that the other's fits.
    made_from = defaultdict(list)
    for key, manifest in ours.items():
        for source in manifest.input_keys:
            made_from[source].append(key)
    for key in results.keys() - ours.keys():
        finished = {made for made in made_from[key] if store.has(made)}
        if finished and not finished & (compared - differing):
            differing.add(key)
    return differing


def _same_result(store: Store, other: Store, ours: Manifest, theirs: Manifest) -> bool:
    """A loss curve has timings, which never agree, and a table's bytes depend on the library that wrote it."""
    for name in (ours.digests.keys() & theirs.digests.keys()) - {CURVE_FILE}:
        if ours.digests[name] == theirs.digests[name]:
            continue
        if not name.endswith(".parquet"):
            return False
        try:
            tables = [
                pq.read_table(pa.BufferReader(one.read(made, name))) for one, made in [(store, ours), (other, theirs)]
            ]
        except DamagedArtifactError:
            return False
        if not _agree(*(table.to_pydict() for table in tables)):
            return False
    return True


def _agree(ours: Any, theirs: Any) -> bool:
    """Whether two stored values say the same, but for rounding and for fields that only one release writes."""
    if isinstance(ours, dict) and isinstance(theirs, dict):
        return all(_agree(ours[name], theirs[name]) for name in (ours.keys() & theirs.keys()) - _NOT_THE_ANSWER)
    if isinstance(ours, list) and isinstance(theirs, list):
        return len(ours) == len(theirs) and all(map(_agree, ours, theirs))
    if isinstance(ours, float) and isinstance(theirs, float):
        return math.isclose(ours, theirs, rel_tol=1e-5, abs_tol=1e-6) or (math.isnan(ours) and math.isnan(theirs))
    return ours == theirs


def _describe_conflict(store: Store, other: Store, record: CellRecord, conflicting: Sequence[str]) -> str:
    first = conflicting[0]
    scores = ""
    manifests = [store.manifest(record.score), other.manifest(record.score)]
    ours, theirs = (manifest.meta if manifest else {} for manifest in manifests)
    headline = theirs.get("headline")
    if headline in ours.get("scores", {}) and headline in theirs["scores"]:
        scores = f"; {headline} is {ours['scores'][headline]:.3f} here and {theirs['scores'][headline]:.3f} there"
    results = _RESULTS[record.steps[first]]
    if store.manifest(first):
        cause = f"the stores have different {results} under {first}"
    else:
        cause = f"this store's results may come from other {results} than the other's {first}"
    return f"{record.label}: {cause}{scores}. This store's are kept"


def _take(store: Store, other: Store, manifest: Manifest) -> bool:
    """Copies an artifact, unless it is damaged."""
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


def _merge_cache(store: Store, other: Store, folder: str, merged: Merged) -> None:
    """One differing answer shows that two models gave them, so then not even the other's further answers are taken."""
    theirs = read_entries(other.files, folder)
    with store.files.lock(folder):  # A run that asks this endpoint holds it too.
        ours = read_entries(store.files, folder)
        shared = ours.keys() & theirs.keys()
        differing = sum(not _same_entries(ours[key], theirs[key]) for key in shared)
        if differing:
            merged.conflicts.append(
                f"{folder}: {differing} of the {len(shared)} {folder.partition('/')[0]} that both stores hold differ. "
                f"This store's are kept, and none of the other's {len(theirs)} is taken"
            )
        else:
            write_entries(store.files, folder, {key: entries for key, entries in theirs.items() if key not in ours})


def _same_entries(ours: Sequence[Any], theirs: Sequence[Any]) -> bool:
    """One store may also hold an earlier attempt at a prompt, which the other has packed away."""
    fewer, more = sorted([ours, theirs], key=len)
    return all(any(_agree(entry, other) for other in more) for entry in fewer)


def _copy_missing(store: Store, other: Store, folder: str) -> list[str]:
    """Copies the files that this store lacks, and gives the names of those that it has with other content."""
    differing = []
    for name in sorted(other.files.sizes(folder)):
        is_hidden = any(part.startswith(".") for part in name.split("/"))
        content = None if is_hidden else other.files.read(f"{folder}/{name}")
        if content is None:
            continue
        standing = store.files.read(f"{folder}/{name}")
        if standing is None:
            store.files.write(f"{folder}/{name}", content)
        elif standing != content:
            differing.append(name)
    return differing


def _merge_sweep(store: Store, other: Store, folder: str, merged: Merged) -> None:
    if not store.files.names(folder):
        _copy_missing(store, other, folder)
        return
    ours, theirs = (one.files.read(f"{folder}/best.yaml") for one in (store, other))
    if ours != theirs:
        merged.conflicts.append(f"{folder}: the stores have different best settings. This store's are kept")
