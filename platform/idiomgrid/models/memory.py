"""A rough estimate of the GPU memory that training takes, without torch or the network."""

import json
import math

from idiomgrid.models.folders import local_folder
from idiomgrid.spec.base import Checkpoint
from idiomgrid.spec.training import Precision, Training

_BILLIONS_OF_PARAMETERS = {
    "Salesforce/blip2-opt-6.7b": 7.8,
    "google/paligemma2-10b-pt-224": 9.7,
    "llava-hf/llava-1.5-7b-hf": 7.1,
    "HuggingFaceTB/SmolVLM-Instruct": 2.2,
    "google/gemma-3-12b-pt": 12.2,
    "Qwen/Qwen2.5-VL-7B-Instruct": 8.3,
    "LingoIITGN/Ganga-2-1B": 1.0,
    "hishab/titulm-llama-3.2-1b-v2.0": 1.3,
    "scb10x/typhoon-7b": 7.3,
}
_TOKENS = 512
_TRAINABLE_SHARE, _SOFT_TOKEN_PARAMETERS = 0.006, 35e6
_RESERVE_GIB = 2


def gpu_memory_estimate(checkpoint: Checkpoint, precision: Precision, training: Training, workers: int) -> float | None:
    """GiB for each worker, or None for a model that is neither on this machine nor one of the paper's."""
    parameters = _stored_parameters(checkpoint) or 1e9 * _BILLIONS_OF_PARAMETERS.get(checkpoint.id, 0)
    if not parameters:
        return None
    size = 2 if precision == "bf16" else 4
    # A decoder has about 12 × layers × width² parameters, and is about 128 times as wide as it is deep.
    width = (parameters * 128 / 12) ** (1 / 3)
    layers = width / 128
    weights = size * parameters / (workers if training.zero_stage == 3 else 1)
    optimiser = 16 * (_TRAINABLE_SHARE * parameters + _SOFT_TOKEN_PARAMETERS) / workers
    kept_vectors = layers + 30 if training.activation_checkpointing else 30 * layers
    activations = size * training.micro_batch_size * _TOKENS * width * kept_vectors
    return (weights + optimiser + activations) / 2**30 + _RESERVE_GIB


def _stored_parameters(checkpoint: Checkpoint) -> int:
    """Counted from the files' headers: the safetensors library would import a tensor library to open them."""
    folder = local_folder(checkpoint)
    if folder is None:
        return 0
    index = folder / "model.safetensors.index.json"
    count = 0
    try:
        names = set(json.loads(index.read_bytes())["weight_map"].values()) if index.exists() else {"model.safetensors"}
        for name in names:
            with (folder / name).open("rb") as file:
                header = json.loads(file.read(min(int.from_bytes(file.read(8), "little"), 10**8)))
            count += sum(math.prod(entry["shape"]) for key, entry in header.items() if key != "__metadata__")
    except (OSError, ValueError, KeyError):
        return 0
    return count
