"""What the store holds of a training job while it runs: its loss curve, a checkpoint, and a request to stop."""

import json

from idiomgrid.store.artifacts import DamagedArtifactError, Store

Point = dict[str, float]
"""`step`, `steps`, `epoch`, `seconds` and `loss`; an epoch's last point adds `validation_loss`.

A ranker also adds `validation_mrr`, the mean reciprocal rank of the right options.
"""

CURVE_FILE = "curve.json"


def best_point(curve: list[Point]) -> Point | None:
    """The end of the epoch that did best on the validation data. A ranker goes by its mean reciprocal rank."""
    ranked = [point for point in curve if "validation_mrr" in point]
    if ranked:
        # Of epochs that rank alike the later is kept, as it has learnt more. Rounding hides the order of the sums.
        return max(ranked, key=lambda point: (round(point["validation_mrr"], 9), point["step"]))
    validated = [point for point in curve if "validation_loss" in point]
    return min(validated, key=lambda point: point["validation_loss"], default=None)


def describe_losses(point: Point) -> str:
    validation = f", validation {point['validation_loss']:.3f}" if "validation_loss" in point else ""
    return f"loss {point['loss']:.3f}{validation}"


def write_live_curve(store: Store, key: str, curve: list[Point]) -> None:
    store.files.write_if_possible(f"training/{key}/{CURVE_FILE}", json.dumps(curve).encode())


def read_curve(store: Store, key: str) -> list[Point]:
    """A train step's curve so far. Empty for a model that is fitted without the training loop."""
    manifest = store.manifest(key)
    path = f"{manifest.folder if manifest else f'training/{key}'}/{CURVE_FILE}"
    try:
        if manifest is None:
            return json.loads(store.files.read(path) or b"[]")
        return json.loads(store.read(manifest, CURVE_FILE)) if CURVE_FILE in manifest.digests else []
    except (DamagedArtifactError, ValueError):
        store.warn_of_damage(path, "The loss curve is left out; `idiomgrid run` makes it again")
        return []


def request_stop(store: Store, key: str) -> None:
    """Asks a running training to save a checkpoint and end."""
    store.files.write(f"training/{key}/stop", b"")


def withdraw_stop(store: Store, key: str) -> None:
    store.files.remove(f"training/{key}/stop")


def stop_requested(store: Store, key: str) -> bool:
    return store.files.read(f"training/{key}/stop") is not None


def checkpoint_key(key: str) -> str:
    return f"checkpoint-{key}"


def clear_training(store: Store, key: str) -> None:
    """Deletes what a training kept while it ran."""
    store.discard(checkpoint_key(key))
    store.files.remove(f"training/{key}")
