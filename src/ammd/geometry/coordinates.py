"""Coordinates for a test that tunes itself: free of units, of long tails and of constant columns."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ammd.jit import jit

MAX_LOCAL_COLUMNS = 32  # wider data has its neighbourhoods in a few principal components
_COMPONENTS = 20
_KNOTS = 12
_FAR = 1e9
_MARGIN = 0.5  # beyond the central 80% of a column, in widths of that range; further out is a tail


class Placed(NamedTuple):
    """Rows in both systems of coordinates."""

    columns: np.ndarray  # (n, d) float32: every column, standardised
    local: np.ndarray  # (n, at most MAX_LOCAL_COLUMNS) float64: where neighbourhoods are measured


@dataclass(frozen=True, eq=False)
class Coordinates:
    """Each column is centred and scaled, and its tails grow only logarithmically."""

    frame: np.ndarray  # (5, d): the centre, 1 / width, the two starts of the tails, and the last scale
    varying: np.ndarray  # positions of the columns that are not constant in the pool
    axes: np.ndarray | None  # (d, components) for wide data
    knots: np.ndarray  # (knots, d): evenly spaced quantiles
    steps: np.ndarray  # the gap between the values of each local coordinate: about 0 unless it is discrete

    @classmethod
    def fit(cls, points: np.ndarray) -> tuple["Coordinates", np.ndarray]:
        """Fit to pooled points in random order, and give their local coordinates too."""
        ordered = np.sort(points.T, axis=1).T
        centre, low, high = (ordered[round(share * (len(points) - 1))] for share in (0.5, 0.1, 0.9))
        flat = low == high  # nearly constant: the few other values are all there is
        low, high = np.where(flat, ordered[0], low), np.where(flat, ordered[-1], high)
        varying = np.flatnonzero(high > low)
        # A column that only looks constant has no scale, so any other value in it counts as far away.
        inverse = 1 / np.where(high > low, high - low, 1e-300)
        edges = ((np.array([low, high]) - centre) * inverse + [[-_MARGIN], [_MARGIN]]).astype(np.float32)
        frame = np.array([centre, inverse, *edges, np.ones_like(centre)])
        columns = _standardise(points, frame)
        squares = np.square(columns - columns.mean(axis=0, dtype=np.float64))
        # Unlike the standard deviation, this does not stretch a column for being mostly one value.
        frame[4, varying] = np.sqrt(
            3 * squares.sum(axis=0)[varying] / np.square(squares).sum(axis=0)[varying]
        )
        columns = _standardise(points, frame)
        knots = _standardise(ordered[np.linspace(0, len(points) - 1, _KNOTS).round().astype(int)], frame)
        axes = _principal_axes(columns) if len(varying) > MAX_LOCAL_COLUMNS else None
        local = _localise(columns, varying, axes)
        steps = _steps(local) if axes is None else np.zeros(local.shape[1])
        return cls(frame, varying, axes, knots, steps), local

    def place(self, points: np.ndarray) -> Placed:
        columns = _standardise(points, self.frame)
        return Placed(columns, _localise(columns, self.varying, self.axes))


def _standardise(points: np.ndarray, frame: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        offsets = np.subtract(points, frame[0], order="C")
    out = np.empty(points.shape, np.float32)
    _tame(offsets, frame, out)
    return out


@jit
def _tame(offsets: np.ndarray, frame: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(offsets)):
        for column in range(offsets.shape[1]):
            # Rounding to float32 removes the last bits, which a change of units would alter.
            value = np.float64(np.float32(min(max(offsets[row, column] * frame[1, column], -_FAR), _FAR)))
            if value < frame[2, column]:
                value = frame[2, column] - _MARGIN * np.log(1 + (frame[2, column] - value) / _MARGIN)
            elif value > frame[3, column]:
                value = frame[3, column] + _MARGIN * np.log(1 + (value - frame[3, column]) / _MARGIN)
            out[row, column] = value * frame[4, column]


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


def _steps(points: np.ndarray) -> np.ndarray:
    """The mean gap between the distinct values of each column, near its middle."""
    ordered = np.sort(points.T, axis=1)
    cut = len(points) // 10
    gaps, middle = np.diff(ordered, axis=1), np.diff(ordered[:, cut : len(points) - cut], axis=1)
    gaps = np.where(middle.any(axis=1, keepdims=True), np.pad(middle, ((0, 0), (cut, cut))), gaps)
    return gaps.sum(axis=1) / np.maximum(np.count_nonzero(gaps, axis=1), 1)
