"""A p-value for a unit that lies far outside all others, as when a column comes in cents instead of euros.

The features are bounded, so to them a thousand spreads away is no farther than ten.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from ammd.geometry.scaling import central_range
from ammd.rows.baseline.laws import LEAST_PVALUE

_POWER = 4  # at which the chance of a far unit falls: no faster than for a t law with so many degrees
_TRIM = 0.1


class Ranges(NamedTuple):
    """Where the held-out units' medians lie, in each column that varies."""

    columns: np.ndarray
    middles: np.ndarray
    spans: np.ndarray  # of those medians, plus the central range of the rows
    power: int

    @classmethod
    def fit(cls, points: np.ndarray, units: np.ndarray, columns: np.ndarray) -> Self:
        ordered = points[np.argsort(units, kind="stable")][:, columns]
        parts = np.split(ordered, np.cumsum(np.unique(units, return_counts=True)[1])[:-1])
        middles, low, high = central_range(ordered, _TRIM)
        spans = np.ptp([central_range(part, _TRIM)[0] for part in parts], axis=0) + high - low
        varies = spans > 0
        return cls(columns[varies], middles[varies], spans[varies], min(_POWER, len(parts) - 1))

    def pvalues(self, samples: Sequence[np.ndarray]) -> np.ndarray:
        """Only a sample with the rows for a median gets one below 1."""
        found = np.ones(len(samples))
        for index, rows in enumerate(samples):
            values = rows[:, self.columns]
            with np.errstate(over="ignore"):
                away = np.abs(central_range(values, _TRIM)[0] - self.middles) / self.spans
            farthest = away[np.count_nonzero(~np.isnan(values), axis=0) >= 1 / _TRIM].max(initial=1)
            found[index] = max(len(self.columns), 1) * farthest**-self.power
        return np.clip(found, LEAST_PVALUE, 1)
