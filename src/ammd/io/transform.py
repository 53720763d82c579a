"""From a file's linear values to a cloud's: compensation, then scale * arcsinh(x / cofactor)."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.lib.introspect import opt_func_info

from ammd.io.compensation import Spillover
from ammd.io.panels.panel import Entry
from ammd.io.source import columns_of

# Single precision errs by 1e-7 of the brightest channel times this, which no arcsinh can show.
_MOST_GAIN_IN_SINGLE = 16
_LONG_ROW = 2048  # values, over which the start of a loop costs next to nothing

# NumPy vectorises arcsinh only with AVX-512. Elsewhere it is 20 times slower, while its logarithm is not.
_VECTORISED = any(
    not loop["current"].startswith("baseline")
    for loop in opt_func_info("^arcsinh$", "float32").get("arcsinh", {}).values()
)


class Transform:
    """Turns rows of the channels `inputs` into rows of `outputs`, each as its entry says, or else linear."""

    def __init__(
        self,
        inputs: Sequence[int],
        outputs: Sequence[int],
        spillover: Spillover | None,
        entries: Sequence[Entry] = (),
    ) -> None:
        places = {channel: place for place, channel in enumerate(inputs)}
        self.columns = [places[channel] for channel in outputs]
        cofactors = np.array([entry.cofactor or 0 for entry in entries] or [0] * len(outputs), np.float64)
        self.curved, self.divisors = cofactors > 0, np.where(cofactors > 0, cofactors, 1)
        self.scales = {column: e.scale for column, e in enumerate(entries) if e.scale not in (1, None)}
        # One matrix product picks the channels, compensates them and divides by the cofactors.
        self.weights = None
        if spillover is not None and set(outputs) & set(spillover.channels):
            weights = spillover.undoing(inputs)[:, self.columns]
            single = self.curved.any() and np.abs(weights).sum(axis=0).max() < _MOST_GAIN_IN_SINGLE
            self.weights = (weights / self.divisors).astype(np.float32 if single else np.float64)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """A new array of the same type, so never a view that holds a file open."""
        if self.weights is not None:
            result = (values @ self.weights).astype(values.dtype, copy=False)
        elif self.curved.any():
            result = _divided(columns_of(values, self.columns), self.divisors.astype(values.dtype))
        else:
            result = np.require(columns_of(values, self.columns), requirements=["C", "W"])
        if self.curved.any():
            straight = result[:, ~self.curved]
            _arcsinh(result)
            result[:, ~self.curved] = straight
        for column, scale in self.scales.items():
            result[:, column] *= scale
        return result


def _divided(values: np.ndarray, divisors: np.ndarray) -> np.ndarray:
    """NumPy starts its loop afresh for each row, so narrow rows are laid end to end."""
    result, n_joined = np.empty(values.shape, values.dtype), max(1, _LONG_ROW // len(divisors))
    whole, length = len(values) // n_joined * n_joined, n_joined * len(divisors)
    np.divide(
        values[:whole].reshape(-1, length),
        np.tile(divisors, n_joined),
        out=result[:whole].reshape(-1, length),
    )
    np.divide(values[whole:], divisors, out=result[whole:])
    return result


def _arcsinh(values: np.ndarray) -> None:
    """In place."""
    if _VECTORISED or values.dtype != np.float32:
        np.arcsinh(values, out=values)
        return
    size = np.minimum(np.abs(values), 1e18)
    size += np.sqrt(size * size + 1)
    np.copysign(np.log(size, out=size), values, out=values)
