"""A small, tight cluster that belongs to one sample."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from ammd.geometry.coordinates import Placed
from ammd.geometry.rare_clusters import Lump
from ammd.geometry.references import euclidean_squares
from ammd.rows.families.base import Reading, breadth, inverse_spreads
from ammd.rows.scores import Score

_CHANCE_PROMINENCE = 10.5  # about the most that a smooth density shows


@dataclass(frozen=True, eq=False)
class LumpView:
    """How many points lie in each lump."""

    lumps: list[Lump]

    def sums(self, points: Placed, units: np.ndarray, n_units: int) -> np.ndarray:
        squares = euclidean_squares(np.array([lump.centre for lump in self.lumps]), points.local)
        inside = np.clip(4.5 - 4 * squares / np.array([[lump.edge] for lump in self.lumps]), 0, 1)
        return np.column_stack([np.bincount(units, row, n_units) for row in inside])

    def read(self, blocks: np.ndarray) -> Reading:
        prominences = np.array([lump.prominence for lump in self.lumps])
        chances = 1 / (1 + np.exp((15 - prominences) / 3))
        # Lumps that hold much of the pool are just the data's ordinary clusters.
        rarity = (1 + chances @ [lump.share for lump in self.lumps] / 0.02) ** -2
        belief = rarity / (1 + np.exp(1.3 * (_CHANCE_PROMINENCE - prominences.max())))
        weight = 20 * breadth(len(self.lumps[0].centre)) ** 1.4 * belief
        each = np.arange(len(self.lumps))[:, None]
        score = Score("a small, tight cluster", weight, each, 0.3 * chances / chances.sum())
        return Reading(partial(np.multiply, inverse_spreads(blocks)), [score])
