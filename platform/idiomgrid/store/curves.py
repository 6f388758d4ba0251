"""Loss curves, which the driver reads while workers are still training."""

import json

from idiomgrid.store.artifacts import Store

Point = dict[str, float]
"""`step`, `steps`, `epoch` and `loss`; an epoch's last point adds validation figures, named `validation_*`."""

CURVE_FILE = "curve.json"


def write_live_curve(store: Store, key: str, curve: list[Point]) -> None:
    store.files.write(f"training/{key}/{CURVE_FILE}", json.dumps(curve).encode())


def read_curve(store: Store, key: str) -> list[Point]:
    """A train step's curve so far. Empty for a model that is fitted without the training loop."""
    manifest = store.manifest(key)
    folder = manifest.folder if manifest else f"training/{key}"
    return json.loads(store.files.read(f"{folder}/{CURVE_FILE}") or b"[]")
