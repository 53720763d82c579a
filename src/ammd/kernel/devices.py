"""Choosing where affinities are summed. PyTorch is imported only if a device is named."""

from collections.abc import Callable
from functools import partial
from types import ModuleType

import numpy as np

from ammd.errors import InputError
from ammd.kernel import compiled
from ammd.kernel.definition import Kernel

UnitSums = Callable[[Kernel, np.ndarray, np.ndarray, int], np.ndarray]
Distances = Callable[[Kernel, np.ndarray], np.ndarray]


def summing_on(device: str | None) -> UnitSums:
    """`unit_sums` on a PyTorch device, such as "cuda", or the compiled one for None."""
    return compiled.unit_sums if device is None else partial(_tensors(device).unit_sums, device=str(device))


def distances_on(device: str | None) -> Distances:
    """`squared_distances` on a PyTorch device, or the compiled one for None."""
    if device is None:
        return compiled.squared_distances
    return partial(_tensors(device).squared_distances, device=str(device))


def _tensors(device: str) -> ModuleType:
    """The kernel in PyTorch, once the device is known to work."""
    try:
        import torch
    except ImportError:
        raise InputError(f"The device {device!r} needs PyTorch: pip install 'ammd[torch]'.") from None

    from ammd.kernel import tensors

    try:
        torch.zeros(1, device=device).cpu()
    except (RuntimeError, AssertionError, ImportError, TypeError) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"PyTorch cannot use the device {device!r}: {reason}") from None
    return tensors
