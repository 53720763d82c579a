"""scale * arcsinh(x / cofactor), for each column."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.introspect import opt_func_info

from ammd.io.panels.panel import Entry

BLOCK_VALUES = 1 << 15  # so that a block stays in the cache between operations

# NumPy vectorises arcsinh only with AVX-512. Elsewhere it is 20 times slower, while its logarithm is not.
_VECTORISED = any(
    not loop["current"].startswith("baseline")
    for loop in opt_func_info("^arcsinh$", "float32").get("arcsinh", {}).values()
)


class Transform(NamedTuple):
    cofactors: tuple[float, ...]  # 0 for a column that is only scaled
    scales: tuple[float, ...]

    @classmethod
    def of(cls, entries: Sequence[Entry]) -> Transform:
        return cls(
            tuple(float(e.cofactor or 0) for e in entries), tuple(float(e.scale or 1) for e in entries)
        )

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """The argument is left as it is."""
        if not any(self.cofactors) and set(self.scales) == {1}:
            return np.require(values, requirements=["C", "W"])  # never a view that holds a file open
        cofactors, step = np.array(self.cofactors), max(1, BLOCK_VALUES // len(self.cofactors))
        straight = np.flatnonzero(cofactors == 0)
        cofactors[straight] = 1
        # Tiled, because NumPy broadcasts slowly over short rows.
        divisors, scales = (
            np.tile(np.array(row, values.dtype), (min(step, len(values)), 1))
            for row in (cofactors, self.scales)
        )
        result = np.empty(values.shape, values.dtype)
        for start in range(0, len(values), step):
            block, out = values[start : start + step], result[start : start + step]
            _arcsinh(np.divide(block, divisors[: len(out)], out=out))
            out[:, straight] = block[:, straight]
            out *= scales[: len(out)]
        return result


def _arcsinh(values: np.ndarray) -> None:
    """In place."""
    if _VECTORISED or values.dtype != np.float32:
        np.arcsinh(values, out=values)
        return
    size = np.minimum(np.abs(values), 1e18)
    size += np.sqrt(size * size + 1)
    np.copysign(np.log(size, out=size), values, out=values)
