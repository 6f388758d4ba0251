"""Downloads models onto the GPUs' nodes ahead of their steps, so that no GPU is held during a download."""

import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import ray

from idiomgrid.cluster.connection import on_node
from idiomgrid.cluster.local import Outcome
from idiomgrid.spec.base import Checkpoint

# In the order in which the loaders look for them. A repository often has its weights in several formats.
_WEIGHT_FILES = (
    "model.safetensors",
    "model.safetensors.index.json",
    "open_clip_model.safetensors",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)


def fetch_weights(checkpoint: Checkpoint) -> None:
    from huggingface_hub import errors, hf_hub_download

    for name in _WEIGHT_FILES:
        with suppress(errors.EntryNotFoundError):
            file = Path(hf_hub_download(checkpoint.id, name, revision=checkpoint.revision))
            for shard in set(json.loads(file.read_bytes())["weight_map"].values()) if file.suffix == ".json" else ():
                hf_hub_download(checkpoint.id, shard, revision=checkpoint.revision)
            return


@ray.remote(num_cpus=0, max_retries=0)
def _fetch_after(checkpoint: Checkpoint, earlier: None) -> None:
    # The step that loads the model tries again, and reports what is wrong.
    with suppress(Exception):
        fetch_weights(checkpoint)


def start_downloads(checkpoints: Iterable[Checkpoint]) -> dict[Checkpoint, list[Outcome]]:
    """One model after another on each node, so that the first can train while the others arrive."""
    downloads: dict[Checkpoint, list[Outcome]] = {
        each: [] for each in checkpoints if each.revision and not each.is_local
    }
    for node in ray.nodes():
        task, last = _fetch_after.options(scheduling_strategy=on_node(node["NodeID"])), None
        for checkpoint in downloads if node["Alive"] and node["Resources"].get("GPU") else ():
            last = task.remote(checkpoint, last)
            downloads[checkpoint].append(last.future())
    return downloads
