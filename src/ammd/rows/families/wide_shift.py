"""A shift that is spread over many columns, which the principal components of wide data may miss."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ammd.geometry.coordinates import Rows
from ammd.jit import jit
from ammd.rows.families.base import Pool
from ammd.rows.scores import Score


@dataclass(frozen=True, eq=False)
class WideShift:
    """Every column's value, with the leading components shrunk so that they cannot drown the rest."""

    axes: np.ndarray  # (d, components)
    shrinks: np.ndarray  # (components,): the part that is taken away

    @classmethod
    def fit(cls, pool: Pool, rng: np.random.Generator) -> Self | None:
        if (axes := pool.coordinates.axes) is None:
            return None
        variances = pool.few.local[:, : axes.shape[1]].var(axis=0)
        rest = max(pool.few.scaled.var(axis=0).sum() - variances.sum(), 1e-6) / len(pool.coordinates.varying)
        return cls(axes, 1 - np.sqrt(np.minimum(1, 4 * rest / np.maximum(variances, 1e-12))))

    def sums(self, rows: Rows, units: np.ndarray, n_units: int) -> np.ndarray:
        sums = np.zeros((n_units, len(self.axes)))
        _add_rows(rows.scaled, units, sums)
        return sums - (sums @ self.axes * self.shrinks) @ self.axes.T

    def scores(self, centred: np.ndarray) -> list[Score]:
        inputs = np.arange(len(self.axes))[:, None]
        return [Score("the centres of many columns", inputs, np.ones((len(inputs), 1, 1)))]


@jit
def _add_rows(rows: np.ndarray, units: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(rows)):
        for column in range(rows.shape[1]):
            out[units[row], column] += rows[row, column]
