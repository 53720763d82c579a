"""Where gates may cut each column: at quantiles and at valleys of its density, on numbers that read well."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Protocol

import numpy as np

QUANTILES = (0.005, 0.03, 0.1, 0.2, 0.3, 0.5, 0.7, 0.8, 0.9, 0.97, 0.995)

_SLACK = 0.03  # rounding may move a cut by this share of the points on its smaller side
_TIE = 1e-6  # a value this near a cut, relatively, could fall on either side in single precision
_VALLEY_BINS, _VALLEY_SMOOTHING = 128, 2.5
_VALLEY_DEPTH = 0.75  # a valley is at most this high, as a share of the lower of its two peaks
_VALLEY_ERRORS = 4  # and lower than that peak by this many standard errors


class Units(Protocol):
    """The units in which people read each column, such as an instrument's. Both maps must increase."""

    def to_reading(self, column: int, value: float) -> float: ...

    def from_reading(self, column: int, value: float) -> float: ...


def quantile_cuts(
    ordered: np.ndarray, column: int, quantiles: Sequence[float], units: Units | None = None
) -> list[float]:
    """The distinct cuts near these quantiles of one column's sorted values."""
    ranks = {min(int(quantile * len(ordered)), len(ordered) - 1) for quantile in quantiles}
    cuts = (_cut_near(ordered, rank, column, units) for rank in sorted(ranks))
    by_rank = {int(ordered.searchsorted(cut)): cut for cut in cuts if cut is not None}
    return sorted(by_rank.values())


def valley_cuts(ordered: np.ndarray, column: int, units: Units | None = None) -> list[float]:
    """Cuts at the clear valleys of the density of one column's sorted values, at most two, deepest first."""
    low, high = ordered[int(0.001 * len(ordered))], ordered[-1 - int(0.001 * len(ordered))]
    edges = np.linspace(low, high, _VALLEY_BINS + 1)
    if not (np.diff(edges) > 0).all():
        return []
    counts = np.diff(ordered.searchsorted(edges))
    window = np.exp(-0.5 * (np.arange(-10, 11) / _VALLEY_SMOOTHING) ** 2)
    density = np.convolve(counts, window, "same")
    peaks = np.minimum(np.maximum.accumulate(density), np.maximum.accumulate(density[::-1])[::-1])
    clear = (density < _VALLEY_DEPTH * peaks) & (peaks - density > _VALLEY_ERRORS * np.sqrt(peaks))
    starts, stops = np.flatnonzero(np.diff(clear, prepend=False, append=False)).reshape(-1, 2).T
    valleys = []
    for start, stop in zip(starts, stops, strict=True):
        heights = density[start:stop] / peaks[start:stop]
        # The middle of a wide, empty valley is a steadier cut than its lowest bin.
        floor = start + np.flatnonzero(heights <= heights.min() + 0.03)
        valleys.append((heights.min(), int(np.median(floor))))
    cuts = []
    for _, place in sorted(valleys)[:2]:
        cuts.append(_roundest(ordered, edges[max(place - 1, 0)], edges[place + 1], column, units))
    return [cut for cut in cuts if cut is not None]


def _cut_near(ordered: np.ndarray, rank: int, column: int, units: Units | None) -> float | None:
    slack = int(_SLACK * min(rank, len(ordered) - rank))
    low, high = ordered[max(rank - slack - 1, 0)], ordered[min(rank + slack, len(ordered) - 1)]
    if low == high:  # a run of ties, which the cut parts from the next value, or from the last before it
        after = ordered.searchsorted(low, side="right")
        if after < len(ordered):
            high = ordered[after]
        else:
            low = ordered[max(ordered.searchsorted(low) - 1, 0)]
    return _roundest(ordered, low, high, column, units)


def _roundest(ordered: np.ndarray, low: float, high: float, column: int, units: Units | None) -> float | None:
    """The number between two values that reads with the fewest digits, and on which no point lies."""
    if units:
        low, high = units.to_reading(column, low), units.to_reading(column, high)
    low, high = float(low), float(high)
    if not low < high:
        return None
    middle, coarsest = low / 2 + high / 2, -math.floor(math.log10(high - low)) - 1
    for digits in range(coarsest, coarsest + 5):
        for reading in round(middle, digits), round(middle - 10.0**-digits, digits):
            if not low < reading < high:
                continue
            cut = units.from_reading(column, reading) if units else reading
            margin = min(_TIE * abs(cut), abs(cut / (reading or 1)) * 10.0**-digits / 4)
            if ordered.searchsorted(cut - margin) == ordered.searchsorted(cut + margin, side="right"):
                return cut + 0.0  # not -0.0
    return None
