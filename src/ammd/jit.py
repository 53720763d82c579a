"""How every Numba function here is compiled."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np

_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"contract", "reassoc", "nnan", "nsz"},
}


def jit(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first use, without the GIL, and keep the machine code on disk."""
    try:
        return numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # neither the install nor the home folder can be written
        return numba.njit(**_OPTIONS)(function)


def readable(points: np.ndarray) -> np.ndarray:
    """A read-only C array of float32 or float64, so that a loop is compiled for no other type."""
    dtype = np.float32 if points.dtype == np.float32 else np.float64
    view = np.require(points, dtype, ["C_CONTIGUOUS", "ALIGNED", "ENSUREARRAY"]).view()
    view.flags.writeable = False
    return view
