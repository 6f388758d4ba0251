"""A cell's trained weights: the parameters that need gradients, and no others."""

from collections.abc import Collection
from pathlib import Path

from safetensors.torch import load_file
from torch import nn

from idiomgrid.errors import StepError

WEIGHTS_FILE = "weights.safetensors"


def trainable(model: nn.Module) -> dict[str, nn.Parameter]:
    return {name: parameter for name, parameter in model.named_parameters() if parameter.requires_grad}


def check_names(model: nn.Module, saved: Collection[str]) -> None:
    """Frozen weights are not saved, so torch's own strict loading cannot tell that a trained one is missing."""
    differing = sorted(trainable(model).keys() ^ set(saved))
    if differing:
        raise StepError(f"the saved weights do not fit this model: {len(differing)} differ, such as {differing[0]}")


def load_weights(model: nn.Module, folder: Path) -> None:
    weights = load_file(folder / WEIGHTS_FILE)
    check_names(model, weights)
    model.load_state_dict(weights, strict=False)
