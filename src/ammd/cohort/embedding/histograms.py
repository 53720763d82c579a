"""Each marker's histogram in each sample."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ammd.jit import jit, readable

SHOWN_BINS = 56

_OUTSIDE = 0.001  # the share of cells that may lie beyond each end of a histogram
_RANGE_CELLS = 50_000


class MarkerHistograms(NamedTuple):
    edges: np.ndarray  # (markers, bins + 1), evenly spaced
    counts: np.ndarray  # (samples, markers, bins): of a random part of each sample's cells

    @classmethod
    def of(cls, cells: Sequence[np.ndarray], edges: np.ndarray) -> MarkerHistograms:
        """Cells beyond the edges, and NaN, are not counted."""
        lows, steps, n_bins = edges[:, 0].copy(), edges[:, 1] - edges[:, 0], edges.shape[1] - 1
        # Compiled code may take every value for a number, so NaN is moved beyond the edges.
        numbers = (readable(np.fmin(points, np.inf)) for points in cells)
        return cls(edges, np.array([_count(points, lows, steps, n_bins) for points in numbers]))


def even_edges(cells: Sequence[np.ndarray], n_bins: int = SHOWN_BINS, margin: float = 0.0) -> np.ndarray:
    """Bins over nearly all of each marker's values, and over `margin` times that range on either side."""
    pooled = np.concatenate([points[: _RANGE_CELLS // len(cells) + 1] for points in cells])
    # A full sort is vectorised, and leaves np.quantile's partitions nothing to do.
    low, high = np.quantile(np.sort(pooled.T.copy()), [_OUTSIDE, 1 - _OUTSIDE], axis=1)
    span = np.where(high > low, high - low, 1)
    return np.linspace(low - margin * span, low + (1 + margin) * span, n_bins + 1, axis=1)


@jit
def _count(points: np.ndarray, lows: np.ndarray, steps: np.ndarray, n_bins: int) -> np.ndarray:
    counts = np.zeros((len(lows), n_bins), np.int64)
    for row in range(len(points)):
        for marker in range(len(lows)):
            place = (points[row, marker] - lows[marker]) / steps[marker]
            if 0 <= place <= n_bins:
                counts[marker, min(int(place), n_bins - 1)] += 1
    return counts
