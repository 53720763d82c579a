"""Changes in the tails: how many rows lie where the pool is densest, and where it is thinnest."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ammd.geometry.coordinates import Rows
from ammd.geometry.mixture import GaussianMixture
from ammd.rows.families.base import Pool
from ammd.rows.scores import Score, one_by_one

_RANKS = np.array([0, 0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.95, 0.98, 0.99, 1])
_OUTLYING = 0.96


@dataclass(frozen=True, eq=False)
class Tails:
    """Each row's rank by how unlikely the mixture makes it, how extreme that is, and how near the top."""

    mixture: GaussianMixture
    knots: np.ndarray  # the pool's costs at `_RANKS`

    @classmethod
    def fit(cls, pool: Pool, rng: np.random.Generator) -> Self:
        knots = np.quantile(pool.mixture.costs(pool.few.local).min(axis=0), _RANKS)
        # Discrete data tie at the knots, which are parted so that rounding cannot change a rank.
        return cls(pool.mixture, knots + 0.01 * _RANKS)

    def sums(self, rows: Rows, units: np.ndarray, n_units: int) -> np.ndarray:
        ranks = np.interp(self.mixture.costs(rows.local).min(axis=0), self.knots, _RANKS)
        features = ranks, np.square(np.square(2 * ranks - 1)), np.maximum(ranks - _OUTLYING, 0)
        return np.column_stack([np.bincount(units, values, n_units) for values in features])

    def scores(self, centred: np.ndarray) -> list[Score]:
        return [
            Score("the weight of the tails", *one_by_one(centred, [0, 1])),
            Score("the outlying rows", *one_by_one(centred, [2])),
        ]
