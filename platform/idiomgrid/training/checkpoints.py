"""The state from which training resumes. The store keeps the latest one only."""

import json
from dataclasses import dataclass, field

from safetensors.torch import load_file, save_file
from torch import Tensor

from idiomgrid.store.artifacts import DamagedArtifactError, Store
from idiomgrid.store.curves import CURVE_FILE, Point, checkpoint_key


@dataclass
class Snapshot:
    """The data position and the random state follow from the number of steps, which is the curve's length."""

    curve: list[Point] = field(default_factory=list)
    tensors: dict[str, dict[str, Tensor]] = field(default_factory=dict)
    """`weights`, each of Adam's moments and, where the best epoch is kept, `best`."""


class Checkpoints:
    def __init__(self, store: Store, train_key: str) -> None:
        self._store = store
        self._key = checkpoint_key(train_key)

    def save(self, snapshot: Snapshot) -> None:
        with self._store.create(self._key, {}) as draft:
            draft.partial = True  # So that the next one replaces it.
            (draft.folder / CURVE_FILE).write_text(json.dumps(snapshot.curve), encoding="utf-8")
            for name, tensors in snapshot.tensors.items():
                save_file(tensors, draft.folder / f"{name}.safetensors")

    def load(self) -> Snapshot:
        """An empty snapshot if there is none, or if it is damaged."""
        try:
            folder = self._store.open(self._key)
        except DamagedArtifactError:
            return Snapshot()
        curve = json.loads((folder / CURVE_FILE).read_text(encoding="utf-8"))
        return Snapshot(curve, {path.stem: load_file(path) for path in folder.glob("*.safetensors")})
