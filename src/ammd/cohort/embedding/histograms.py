"""Each marker's histogram in each sample."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

SHOWN_BINS = 56

_OUTSIDE = 0.001  # the share of cells that may lie beyond each end of a histogram
_RANGE_CELLS = 50_000


class MarkerHistograms(NamedTuple):
    edges: np.ndarray  # (markers, bins + 1), evenly spaced
    counts: np.ndarray  # (samples, markers, bins): of a random part of each sample's cells

    @classmethod
    def of(cls, cells: Sequence[np.ndarray], edges: np.ndarray) -> MarkerHistograms:
        """Cells beyond the edges, and NaN, are not counted."""
        n_markers, n_bins = len(edges), edges.shape[1] - 1
        counts = np.empty((len(cells), n_markers, n_bins), int)
        for own, points in zip(counts, cells, strict=True):
            places = (points - edges[:, 0]) / (edges[:, 1] - edges[:, 0])
            inside = (places >= 0) & (places <= n_bins)
            bins = np.minimum(places[inside].astype(int), n_bins - 1) + n_bins * np.nonzero(inside)[1]
            own[:] = np.bincount(bins, minlength=own.size).reshape(own.shape)
        return cls(edges, counts)


def even_edges(cells: Sequence[np.ndarray], n_bins: int = SHOWN_BINS, margin: float = 0.0) -> np.ndarray:
    """Bins over nearly all of each marker's values, and over `margin` times that range on either side."""
    pooled = np.concatenate([points[: _RANGE_CELLS // len(cells) + 1] for points in cells])
    low, high = np.quantile(pooled, [_OUTSIDE, 1 - _OUTSIDE], axis=0)
    span = np.where(high > low, high - low, 1)
    return np.linspace(low - margin * span, low + (1 + margin) * span, n_bins + 1, axis=1)
