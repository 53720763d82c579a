"""The default test's features: several views of the rows, all fitted to a pool that has no labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ammd.data.clouds import Cloud
from ammd.geometry.coordinates import Coordinates
from ammd.geometry.mixture import find_cells, one_cell
from ammd.geometry.rare_clusters import find_lumps
from ammd.geometry.references import spread_out
from ammd.rows.blocks import Units
from ammd.rows.families.base import Reading, View
from ammd.rows.families.cells import CellView
from ammd.rows.families.columns import ColumnView
from ammd.rows.families.lumps import LumpView
from ammd.rows.families.neighbourhoods import N_REFERENCES, NeighbourhoodView
from ammd.rows.families.pairs import PairView
from ammd.rows.families.tails import TailView
from ammd.rows.scores import Battery, Score

_SHAPING_ROWS = 2048  # enough for covariances; only the search for rare points uses the whole pool
_MOST_POOL_VALUES = 1 << 21


@dataclass(frozen=True, eq=False)
class Views:
    """What is fitted before any label is seen."""

    coordinates: Coordinates
    references: np.ndarray  # in the data's units
    neighbourhoods: NeighbourhoodView
    whole: CellView
    others: list[View]

    @classmethod
    def fit(cls, pool: np.ndarray, rng: np.random.Generator) -> "Views":
        coordinates, points = Coordinates.fit(pool)
        steps, few = coordinates.steps, points[:_SHAPING_ROWS]
        rows, lumps = spread_out(points, N_REFERENCES, rng), find_lumps(points, steps)
        cells, gain = find_cells(few, points[rows], steps)
        others: list[View] = [TailView.fit(few, cells), *([LumpView(lumps)] if lumps else [])]
        if len(cells.counts) > 1 and gain > 0:
            others.append(CellView(cells, gain / (gain + len(few))))
        rows = np.array([*rows[: N_REFERENCES - len(lumps)], *(lump.row for lump in lumps)])
        neighbourhoods = NeighbourhoodView.fit(few, points[rows], gain / (gain + len(few) / 50), rng)
        is_wide = coordinates.axes is not None
        # Leading components may miss a shift, which wide data therefore seek in all their columns too.
        whole = CellView(one_cell(few, steps), 0.55 if is_wide else 1)
        if is_wide or (few.shape[1] > 1 and not whole.n_products):
            pairs = PairView.fit(coordinates.place(pool[:_SHAPING_ROWS]).columns, coordinates.varying)
            others += [pairs] if len(pairs.pairs) else []
        return cls(coordinates, pool[rows], neighbourhoods, whole, others)

    @property
    def all(self) -> list[View]:
        return [self.neighbourhoods, ColumnView(self.coordinates), self.whole, *self.others]

    def sums(self, points: np.ndarray, units: np.ndarray, n_units: int) -> list[np.ndarray]:
        placed = self.coordinates.place(points)
        return [view.sums(placed, units, n_units) for view in self.all]


@dataclass(frozen=True, eq=False)
class Survey:
    """The samples as the views see them."""

    views: Views
    units: Units
    centred: list[np.ndarray]  # for each view, (units, its sums)
    means: list[np.ndarray]  # for each view, (samples, its sums)

    @classmethod
    def of(cls, clouds: Sequence[Cloud], units: Units, rng: np.random.Generator) -> "Survey":
        size = min(
            4096 + int(units.rows.sum()) // 32, 8192, max(512, _MOST_POOL_VALUES // clouds[0].n_columns)
        )
        views = Views.fit(units.pool(clouds, size, rng), rng)
        sums = units.sums(clouds, views.sums)
        return cls(views, units, [units.centred(part) for part in sums], [units.means(part) for part in sums])

    @property
    def affinities(self) -> np.ndarray:
        """Each sample's mean affinities, with shape (samples, bands, R)."""
        return self.means[0].reshape(len(self.units.rows), -1, len(self.views.references))

    @cached_property
    def readings(self) -> list[Reading]:
        blocks = (part[: self.units.n_blocks] for part in self.centred)
        return [view.read(part) for view, part in zip(self.views.all, blocks, strict=True)]

    @cached_property
    def battery(self) -> Battery:
        features: list[np.ndarray] = []
        scores: list[Score] = []
        for reading, part in zip(self.readings, self.centred, strict=True):
            scores += [
                score.shifted(sum(earlier.shape[1] for earlier in features)) for score in reading.scores
            ]
            features.append(reading.whiten(part))
        return Battery(self.units, np.hstack(features, dtype=np.float32), scores)
