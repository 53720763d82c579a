"""Changes in how often each column is missing."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ammd.geometry.coordinates import Rows
from ammd.geometry.whitening import inverse_spreads
from ammd.rows.families.base import Pool
from ammd.rows.scores import Score, one_by_one


@dataclass(frozen=True, eq=False)
class Gaps:
    """Each column's gaps. They are counted even where the pool has none, because it may be a small part."""

    @classmethod
    def fit(cls, pool: Pool, rng: np.random.Generator) -> Self:
        return cls()

    def sums(self, rows: Rows, units: np.ndarray, n_units: int) -> np.ndarray:
        width = rows.values.shape[1]
        if not np.isnan(rows.values.min(initial=0)):
            return np.zeros((n_units, width), np.float32)
        row, column = np.nonzero(np.isnan(rows.values))
        counts = np.bincount(units[row] * width + column, minlength=n_units * width)
        return counts.reshape(n_units, width).astype(np.float32)

    def scores(self, centred: np.ndarray) -> list[Score]:
        if not centred.any() or not len(live := np.flatnonzero(inverse_spreads(centred))):
            return []
        each, chance = one_by_one(centred, live), min(0.5, 0.6 / np.sqrt(len(live)))
        return [Score("the missing values", *each, chance, columns=live[:, None], change="gaps")]
