"""The baseline's own family for a subgroup of a sample's rows, in too many columns for the usual moments.

A test of two samples finds such a subgroup in its pool. A baseline's pool never holds the sample's rows, so
it looks in every direction: a subgroup that has moved stretches the cloud, and a tight one fills its core.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ammd.geometry.coordinates import Rows, value_steps
from ammd.geometry.mixture import one_gaussian
from ammd.jit import jit
from ammd.kernel.triangular import inverse_root
from ammd.rows.families.moments import n_products
from ammd.rows.scores import Score, one_by_one

_CORE = 0.04  # the share of the pool that lies in it


@dataclass(frozen=True, eq=False)
class Subgroups:
    """How deep in the core each row lies, and the damped products of its whitened coordinates."""

    mean: np.ndarray
    whitener: np.ndarray
    core: float  # the squared length at which it ends

    @classmethod
    def fit(cls, pool: Rows) -> Self | None:
        if (width := pool.local.shape[1]) == 1 or n_products(1, width):
            return None
        _, [mean], covariances = one_gaussian(pool.local, value_steps(pool.local))
        whitener = inverse_root(covariances)[0].T
        lengths = np.square((pool.local - mean) @ whitener).sum(axis=1)
        return cls(mean, whitener, max(float(np.quantile(lengths, _CORE)), 1e-6))

    def sums(self, rows: Rows, units: np.ndarray, n_units: int) -> np.ndarray:
        width = len(self.mean)
        out = np.zeros((n_units, 1 + width * (width - 1) // 2))
        _add_products((rows.local - self.mean) @ self.whitener, self.core, units, out)
        return out

    def scores(self, centred: np.ndarray) -> list[Score]:
        return [
            Score("the core of the cloud", *one_by_one(centred, [0])),
            Score("the shape of the whole cloud", *one_by_one(centred, range(1, centred.shape[1]))),
        ]


@jit
def _add_products(white: np.ndarray, core: float, units: np.ndarray, out: np.ndarray) -> None:
    width = np.uint64(white.shape[1])
    for row, unit in enumerate(units):
        length = 0.0
        for i in range(width):
            length += white[row, i] ** 2
        out[unit, 0] += max(0.0, 1 - length / core)
        damping, start = 1 / (1 + length / (2 * width + 8)), np.uint64(1)
        for i in range(width):
            factor = damping * white[row, i]
            for j in range(i):
                out[unit, start + j] += factor * white[row, j]
            start += i
