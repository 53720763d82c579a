"""A small, tight cluster that belongs to one sample."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ammd.geometry.coordinates import Rows
from ammd.geometry.references import euclidean_squares
from ammd.rows.families.base import Pool
from ammd.rows.scores import Score, one_by_one

_CHANCE_PROMINENCE = 10.5  # about the most that a smooth density shows
_PLAIN_PROMINENCE = 15
_RARE_SHARE = 0.02
_LEAST_TRUST = 0.01  # worth the time of counting


@dataclass(frozen=True, eq=False)
class RareClusters:
    """How many rows lie in each of the pool's rare clusters."""

    centres: np.ndarray
    edges: np.ndarray  # the squared distances at which they end
    chances: np.ndarray  # that each is the one that differs
    trust: float

    @classmethod
    def fit(cls, pool: Pool, rng: np.random.Generator) -> Self | None:
        if not pool.rare_clusters:
            return None
        _, centres, edges, shares, prominences = map(np.array, zip(*pool.rare_clusters, strict=True))
        real = 1 / (1 + np.exp((_PLAIN_PROMINENCE - prominences) / 1.5))
        beyond_chance = 1 / (1 + np.exp(1.3 * (_CHANCE_PROMINENCE - prominences.max())))
        # Clusters that hold much of the pool are just the data's ordinary ones.
        rarity = (1 + real @ shares / _RARE_SHARE) ** -2
        trust = float(beyond_chance * rarity)
        return cls(centres, edges, 0.3 * real / real.sum(), trust) if trust > _LEAST_TRUST else None

    def sums(self, rows: Rows, units: np.ndarray, n_units: int) -> np.ndarray:
        # The edge is soft, so that rounding cannot move a row across it.
        inside = np.clip(4.5 - 4 * euclidean_squares(self.centres, rows.local) / self.edges[:, None], 0, 1)
        return np.column_stack([np.bincount(units, own, n_units) for own in inside])

    def scores(self, centred: np.ndarray) -> list[Score]:
        each = one_by_one(centred, range(len(self.centres)))
        return [Score("a small, tight cluster", *each, self.chances, self.trust)]
