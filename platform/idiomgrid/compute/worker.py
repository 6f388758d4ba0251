"""What a plug-in needs in order to run a network of its own. Importing this does not import torch."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import torch


def device() -> "torch.device":
    """Turns on the fastest kernels for this machine, and returns this process's GPU if it has one, or else the CPU."""
    from idiomgrid.compute.device import default_device
    from idiomgrid.compute.kernels import use_fastest_kernels

    use_fastest_kernels()
    return default_device()
