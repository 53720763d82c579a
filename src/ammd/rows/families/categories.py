"""Changes in the shares of a category's levels, and levels that are rare or new."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ammd.data.kinds import Kind
from ammd.geometry.coordinates import Rows
from ammd.geometry.lookup import UNKNOWN, Lookup, keys_of, most_common_first, scatter
from ammd.geometry.whitening import inverse_spreads
from ammd.rows.families.base import Pool
from ammd.rows.scores import Score, one_by_one

_MOST_COUNTS, _MOST_COUNTS_EACH, _FEWEST_COUNTS_EACH = 2048, 384, 8
_FEWEST_BUCKETS = 4
_CHANCE = 0.2  # shared by all levels; with more, the unchanged ones drown a single one that differs
_AMPLE_VARIANCE = 0.01  # that of a level with about this share of the rows


@dataclass(frozen=True, eq=False)
class Categories:
    """The rows at each common level, and in buckets of the others. Then, for each column, their rarity."""

    columns: np.ndarray  # (c,)
    lookup: Lookup  # of the pool's levels, commonest first
    n_common: np.ndarray  # (c,)
    n_buckets: np.ndarray  # (c,)
    rarities: np.ndarray  # (c, most levels + 1): the last is for a level that the pool lacks

    @classmethod
    def fit(cls, pool: Pool, rng: np.random.Generator) -> Self | None:
        columns = np.flatnonzero([kind == Kind.CATEGORY for kind in pool.kinds])
        if not len(columns):
            return None
        values = pool.rows.values
        keys = keys_of(values, columns)
        levels = [
            most_common_first(own[~np.isnan(values[:, at])]) for at, own in zip(columns, keys, strict=True)
        ]
        n_levels = np.array([len(known) for known, _ in levels])
        most = next(
            (
                most
                for most in range(_MOST_COUNTS_EACH, 0, -8)
                if np.minimum(n_levels, most).sum() <= _MOST_COUNTS
            ),
            _FEWEST_COUNTS_EACH,
        )
        n_common = np.where(n_levels > most, most // 2, n_levels)
        rarities = np.ones((len(columns), n_levels.max() + 1))
        for own, (_, counts) in zip(rarities, levels, strict=True):
            own[: len(counts)] = counts**-0.5
            own -= np.sqrt(counts).sum() / max(counts.sum(), 1)  # centred, so that a gap can count as 0
        n_buckets = np.where(n_levels > most, most // 2, _FEWEST_BUCKETS)
        return cls(columns, Lookup.of([known for known, _ in levels]), n_common, n_buckets, rarities)

    def sums(self, rows: Rows, units: np.ndarray, n_units: int) -> np.ndarray:
        keys = keys_of(rows.values, self.columns)
        counts, rarities = [], []
        for index, places in enumerate(self.lookup.find(keys)):
            common, width = self.n_common[index], self.n_common[index] + self.n_buckets[index]
            rarity = self.rarities[index].take(places)
            others = np.flatnonzero((places == UNKNOWN) | (places >= common))
            places[others] = common + scatter(keys[index, others], self.n_buckets[index])
            gaps = others[np.isnan(rows.values[others, self.columns[index]])]
            places[gaps], rarity[gaps] = width, 0
            table = np.bincount(units * (width + 1) + places, minlength=n_units * (width + 1))
            counts.append(table.reshape(n_units, -1)[:, :width])
            rarities.append(np.bincount(units, rarity, n_units))
        return np.hstack([*counts, np.transpose(rarities)])

    def scores(self, centred: np.ndarray) -> list[Score]:
        owners = np.repeat(np.arange(len(self.columns)), self.n_common + self.n_buckets)
        live = np.flatnonzero(inverse_spreads(centred[:, : len(owners)]))
        if not len(live):
            return []
        inputs, matrices = one_by_one(centred, live)
        # A level of very few rows could never be significant, so it takes little of the chance.
        claims = np.minimum(matrices.ravel() ** -2, _AMPLE_VARIANCE)
        chances, blamed = _CHANCE * claims / claims.sum(), self.columns[owners[live], None]
        varying = np.unique(owners[live])
        rarities, chance = one_by_one(centred, len(owners) + varying), min(0.5, 0.6 / np.sqrt(len(varying)))
        return [
            Score("the shares of single levels", inputs, matrices, chances, columns=blamed, change="levels"),
            Score(
                "rare or new levels", *rarities, chance, columns=self.columns[varying, None], change="levels"
            ),
        ]
