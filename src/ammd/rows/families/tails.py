"""Changes in the tails: how many rows lie where the pool is densest, and where it is thinnest."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from ammd.geometry.coordinates import Placed
from ammd.geometry.mixture import Cells
from ammd.rows.families.base import Reading, inverse_spreads, slow_breadth
from ammd.rows.scores import Score

_RANKS = np.array([0, 0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.95, 0.98, 0.99, 1])
_OUTLYING = 0.96


@dataclass(frozen=True, eq=False)
class TailView:
    """Each point's rank by how unlikely the cells make it, how extreme that rank is, and how near the top."""

    cells: Cells
    knots: np.ndarray  # the pool's costs at those ranks

    @classmethod
    def fit(cls, points: np.ndarray, cells: Cells) -> "TailView":
        return cls(cells, np.quantile(cells.costs(points).min(axis=0), _RANKS))

    def sums(self, points: Placed, units: np.ndarray, n_units: int) -> np.ndarray:
        # Discrete data tie at the knots, which are parted so that rounding cannot change a rank.
        costs, knots = self.cells.costs(points.local).min(axis=0), self.knots + 0.01 * _RANKS
        ranks = np.interp(costs, knots, _RANKS)
        features = ranks, np.square(np.square(2 * ranks - 1)), np.maximum(ranks - _OUTLYING, 0)
        return np.column_stack([np.bincount(units, values, n_units) for values in features])

    def read(self, blocks: np.ndarray) -> Reading:
        wide = slow_breadth(self.cells.means.shape[1])
        scores = [
            Score("the weight of the tails", 1.4 * wide, np.array([0, 1])),
            Score("the outlying rows", 0.9 * wide, np.array([2])),
        ]
        return Reading(partial(np.multiply, inverse_spreads(blocks)), scores)
