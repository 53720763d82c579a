"""The pooled points that a kernel is fitted to, and their standard coordinates."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

_FAR = 1e6  # spreads from the centre; keeps the squares of outliers within float32


@dataclass(frozen=True, eq=False)
class Pool:
    """Points in random order, with a centre and a scale for each column. Constant columns have scale 0."""

    points: np.ndarray
    centre: np.ndarray
    scales: np.ndarray

    @cached_property
    def scaled(self) -> np.ndarray:
        return self.standardise(self.points)

    def standardise(self, points: np.ndarray) -> np.ndarray:
        # Rounding to float32 also removes the last bits, which a change of units would alter.
        return np.clip((points - self.centre) * self.scales, -_FAR, _FAR).astype(np.float32)

    def restore(self, scaled: np.ndarray) -> np.ndarray:
        """Standard coordinates back in the data's own."""
        return self.centre + scaled / np.where(self.scales > 0, self.scales, np.inf)

    @classmethod
    def of(cls, points: np.ndarray) -> "Pool":
        """Centre on the median, and scale by a standard deviation that a few outliers cannot inflate."""
        ordered = np.sort(points.T, axis=1)
        cut = -(-len(points) // 100) if len(points) >= 20 else 0
        centre, low, high = (ordered[:, index] for index in (len(points) // 2, cut, -1 - cut))
        flat = low == high  # nearly constant: the few other values are all there is
        low, high = np.where(flat, ordered[:, 0], low), np.where(flat, ordered[:, -1], high)
        span = np.where(high > low, high - low, np.inf)
        spread = ((np.clip(points, low, high) - centre) / span).std(axis=0)
        return cls(points, centre, 1 / span / np.where(spread > 0, spread, 1))
