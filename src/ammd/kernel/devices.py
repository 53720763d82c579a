"""Choosing where affinities are summed. PyTorch is imported only if a device is named."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ammd.errors import InputError
from ammd.kernel import compiled

UnitSums = Callable[..., np.ndarray]


def summing_on(device: str | None) -> UnitSums:
    """`unit_sums` on a PyTorch device, such as "cuda", or the compiled one for None."""
    if device is None:
        return compiled.unit_sums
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
    return partial(tensors.unit_sums, device=str(device))
