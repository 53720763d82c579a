"""The default test's features: every family, fitted to a pool that has no labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ammd.data.clouds import Cloud
from ammd.data.kinds import Kind
from ammd.geometry.coordinates import Coordinates
from ammd.rows import weights
from ammd.rows.families import FAMILIES
from ammd.rows.families.base import Family, Pool
from ammd.rows.scores import ScoreSet

_MOST_POOL_VALUES = 1 << 21


def pool_size(clouds: Sequence[Cloud]) -> int:
    """Larger samples can show rarer clusters, and can afford a larger pool."""
    n_rows = sum(cloud.n_rows for cloud in clouds)
    return min(4096 + n_rows // 32, 8192, max(512, _MOST_POOL_VALUES // clouds[0].n_columns))


@dataclass(frozen=True, eq=False)
class FeatureSet:
    """Fitted once, it can sum any rows. It holds only arrays, so it can be saved."""

    coordinates: Coordinates
    families: dict[str, Family]
    conditions: np.ndarray  # that the weights depend on

    @classmethod
    def fit(cls, points: np.ndarray, kinds: Sequence[Kind], rng: np.random.Generator) -> Self:
        """Fit to a pool in random order."""
        pool = Pool.of(points, kinds, rng)
        fitted = {name: family.fit(pool, rng) for name, family in FAMILIES.items()}
        return cls(
            pool.coordinates,
            {name: family for name, family in fitted.items() if family is not None},
            weights.conditions(len(pool.coordinates.varying)),
        )

    def sums(self, points: np.ndarray, units: np.ndarray, n_units: int) -> dict[str, np.ndarray]:
        rows = self.coordinates.place(points)
        return {name: family.sums(rows, units, n_units) for name, family in self.families.items()}

    def scores(self, centred: dict[str, np.ndarray]) -> ScoreSet:
        """From each family's centred sums over exchangeable blocks."""
        owned = [(name, score) for name, own in self.families.items() for score in own.scores(centred[name])]
        names, scores = zip(*owned, strict=True)
        return ScoreSet(names, scores, weights.weights(scores, self.conditions))
