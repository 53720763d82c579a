"""Coordinates for a test that tunes itself: free of units, of long tails and of constant columns."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ammd.geometry.scaling import Scaler, central_range
from ammd.jit import jit

MAX_LOCAL_COLUMNS = 32  # wider data has its neighbourhoods in a few principal components
_COMPONENTS = 20
_TRIM = 0.1
_FAR = 1e9
_MARGIN = 0.5  # beyond the central 80% of a column, in widths of that range; further out is a tail


class Rows(NamedTuple):
    """Some rows, in each of the forms that a family of features may need."""

    values: np.ndarray  # (n, d): as the cloud gives them, with codes for categories and NaN for gaps
    scaled: np.ndarray  # (n, d) float32: standardised; gaps lie at the centre, and categories are all 0
    local: np.ndarray  # (n, at most MAX_LOCAL_COLUMNS) float64: where neighbourhoods are measured

    def first(self, count: int) -> "Rows":
        return Rows(*(form[:count] for form in self))


@dataclass(frozen=True, eq=False)
class Coordinates:
    """Each column is centred and scaled, and its tails grow only logarithmically."""

    scaler: Scaler  # to widths of the central range
    tails: np.ndarray  # (2, d): where they start, in those widths
    stretches: np.ndarray  # (d,): from those widths to a spread of about 1
    varying: np.ndarray  # positions of the columns of numbers that are not constant in the pool
    axes: np.ndarray | None  # (d, components) for wide data

    @classmethod
    def fit(cls, points: np.ndarray, is_number: np.ndarray | bool = True) -> "Coordinates":
        """Fit to pooled points in random order."""
        centre, low, high = central_range(points, _TRIM)
        varying = np.flatnonzero((high > low) & is_number)
        # A column that only looks constant has no scale, so any other value in it counts as far away.
        scaler = Scaler(centre, is_number / np.where(high > low, high - low, 1e-300))
        tails = (scaler.transform(np.array([low, high])) + np.array([[-_MARGIN], [_MARGIN]])).astype(
            np.float32
        )
        fitted = cls(scaler, tails, np.ones(len(centre)), varying, None)
        scaled = fitted._scaled(points)
        squares = np.square(scaled - scaled.mean(axis=0, dtype=np.float64))
        # Unlike the standard deviation, this does not stretch a column for being mostly one value.
        fitted.stretches[varying] = np.sqrt(
            3 * squares.sum(axis=0)[varying] / np.square(squares).sum(axis=0)[varying]
        )
        if len(varying) <= MAX_LOCAL_COLUMNS:
            return fitted
        return replace(fitted, axes=_principal_axes(fitted._scaled(points)))

    def place(self, points: np.ndarray) -> Rows:
        scaled = self._scaled(points)
        return Rows(points, scaled, _localise(scaled, self.varying, self.axes))

    def _scaled(self, points: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            offsets = np.subtract(points, self.scaler.centre, order="C")
        if np.isnan(offsets.min(initial=0)):
            offsets[np.isnan(offsets)] = 0
        out = np.empty(points.shape, np.float32)
        _shorten_tails(offsets, self.scaler.scales, self.tails, self.stretches, out)
        return out


@jit
def _shorten_tails(
    offsets: np.ndarray, scales: np.ndarray, tails: np.ndarray, stretches: np.ndarray, out: np.ndarray
) -> None:
    for row in range(len(offsets)):
        for column in range(offsets.shape[1]):
            # Rounding to float32 removes the last bits, which a change of units would alter.
            value = np.float64(np.float32(min(max(offsets[row, column] * scales[column], -_FAR), _FAR)))
            low, high = tails[0, column], tails[1, column]
            if value < low:
                value = low - _MARGIN * np.log(1 + (low - value) / _MARGIN)
            elif value > high:
                value = high + _MARGIN * np.log(1 + (value - high) / _MARGIN)
            out[row, column] = value * stretches[column]


def _localise(columns: np.ndarray, varying: np.ndarray, axes: np.ndarray | None) -> np.ndarray:
    if axes is None:
        return np.ascontiguousarray(columns[:, varying if len(varying) else [0]], dtype=np.float64)
    components = columns @ axes
    remainder = np.vecdot(columns, columns) - np.vecdot(components, components)
    return np.column_stack([components, np.sqrt(np.maximum(remainder, 0) + 0.01)]).astype(np.float64)


def _principal_axes(columns: np.ndarray) -> np.ndarray:
    # Subspace iteration from the first rows, so that constant columns cannot change the start.
    centred = columns - columns.mean(axis=0)
    axes = centred[: max(1, min(_COMPONENTS, len(columns) // 4))].T
    for _ in range(3):
        axes = centred.T @ (centred @ axes)
        values, vectors = np.linalg.eigh(axes.T.astype(np.float64) @ axes)
        kept = values > 1e-9 * values[-1]
        axes = (axes @ (vectors[:, kept] / np.sqrt(values[kept]))).astype(np.float32)
    return axes


def value_steps(points: np.ndarray) -> np.ndarray:
    """The mean gap between each column's distinct values, near its middle: about 0 unless it is discrete."""
    ordered = np.sort(points.T, axis=1)
    cut = len(points) // 10
    gaps, middle = np.diff(ordered, axis=1), np.diff(ordered[:, cut : len(points) - cut], axis=1)
    gaps = np.where(middle.any(axis=1, keepdims=True), np.pad(middle, ((0, 0), (cut, cut))), gaps)
    return gaps.sum(axis=1) / np.maximum(np.count_nonzero(gaps, axis=1), 1)
