"""Gates: rules that say which points lie inside, and that a person can read and a sorter can run."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ammd.geometry.gates.cuts import Units
from ammd.jit import jit

_TILE = 4096  # points, which stay in the cache while every gate is tried


@dataclass(frozen=True)
class Box:
    """Thresholds on a few columns. A point is inside if low <= value < high in each; an open end is inf."""

    columns: tuple[int, ...]
    lows: tuple[float, ...]
    highs: tuple[float, ...]

    @classmethod
    def beyond(cls, column: int, cut: float, *, above: bool) -> Box:
        """One side of one threshold."""
        low, high = (cut, np.inf) if above else (-np.inf, cut)
        return cls((int(column),), (float(low),), (float(high),))

    def __and__(self, other: Box) -> Box:
        limits: dict[int, tuple[float, float]] = {}
        for column, low, high in (*self.sides(), *other.sides()):
            old_low, old_high = limits.get(column, (low, high))
            limits[column] = max(low, old_low), min(high, old_high)
        lows, highs = [low for low, _ in limits.values()], [high for _, high in limits.values()]
        return Box(tuple(limits), tuple(lows), tuple(highs))

    def sides(self) -> list[tuple[int, float, float]]:
        """Each column with its low and high limit."""
        return list(zip(self.columns, self.lows, self.highs, strict=True))

    def contains(self, points: np.ndarray) -> np.ndarray:
        return _in_box(points, *self._arrays)

    @cached_property
    def _arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return np.array(self.columns, np.intp), np.array(self.lows, float), np.array(self.highs, float)

    def describe(self, names: Sequence[str], units: Units | None = None) -> str:
        """The rule as text, such as "CCR7 < 450, CD45RA ≥ 2,000"."""
        parts = []
        for column, low, high in self.sides():
            low_text, high_text = (
                threshold_text(units.to_reading(column, value) if units and np.isfinite(value) else value)
                for value in (low, high)
            )
            if np.isinf(low):
                parts.append(f"{names[column]} < {high_text}")
            elif np.isinf(high):
                parts.append(f"{names[column]} ≥ {low_text}")
            else:
                parts.append(f"{low_text} ≤ {names[column]} < {high_text}")
        return ", ".join(parts) or "everything"


@dataclass(frozen=True, eq=False)
class Ellipsoid:
    """The points whose Mahalanobis distance from the centre, over all columns, is at most the radius."""

    centre: np.ndarray  # (d,)
    covariance: np.ndarray  # (d, d), positive definite
    radius: float

    def squared_distances(self, points: np.ndarray) -> np.ndarray:
        if self._is_upright:
            return _scaled_squares(points, self.centre, 1 / np.diagonal(self.covariance))
        whitened = (points - self.centre) @ self._whitening
        return np.einsum("nd,nd->n", whitened, whitened)

    def contains(self, points: np.ndarray) -> np.ndarray:
        return self.squared_distances(points) <= self.radius**2

    @cached_property
    def _is_upright(self) -> bool:
        return bool(np.count_nonzero(self.covariance) == len(self.covariance))

    @cached_property
    def _whitening(self) -> np.ndarray:
        return np.linalg.inv(np.linalg.cholesky(self.covariance)).T


Shape = Box | Ellipsoid


@dataclass(frozen=True, eq=False)
class GateSet:
    """A few gates, which may overlap. As a family of features, it counts the points in each."""

    gates: tuple[Shape, ...]

    def __len__(self) -> int:
        return len(self.gates)

    def contains(self, points: np.ndarray) -> np.ndarray:
        """Whether each point is in each gate, with shape (n, gates)."""
        inside = np.empty((len(self.gates), len(points)), bool)
        for row, gate in zip(inside, self.gates, strict=True):
            row[:] = gate.contains(points)
        return inside.T

    def first_of(self, points: np.ndarray) -> np.ndarray:
        """The number, from 1, of the first gate that holds each point; 0 if none does."""
        numbers = np.zeros(len(points), int)
        for number, gate in reversed(list(enumerate(self.gates, 1))):
            numbers[gate.contains(points)] = number
        return numbers

    def sums(self, points: np.ndarray, units: np.ndarray, n_units: int) -> np.ndarray:
        counts = np.zeros((len(self.gates), n_units), np.int64)
        for start in range(0, len(points), _TILE):
            tile = slice(start, start + _TILE)
            for gate, own in zip(self.gates, counts, strict=True):
                _tally(gate.contains(points[tile]), units[tile], own)
        return counts.T

    def to_arrays(self) -> dict[str, np.ndarray]:
        arrays = {"count": np.array(len(self.gates))}
        for index, gate in enumerate(self.gates):
            if isinstance(gate, Box):
                arrays[f"{index}_columns"] = np.array(gate.columns, np.int64)
                arrays[f"{index}_limits"] = np.array([gate.lows, gate.highs], float)
            else:
                arrays[f"{index}_centre"], arrays[f"{index}_covariance"] = gate.centre, gate.covariance
                arrays[f"{index}_radius"] = np.array(gate.radius)
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> GateSet:
        def gate(index: int) -> Shape:
            if f"{index}_columns" in arrays:
                lows, highs = arrays[f"{index}_limits"].tolist()
                return Box(tuple(arrays[f"{index}_columns"].tolist()), tuple(lows), tuple(highs))
            radius = arrays[f"{index}_radius"].item()
            return Ellipsoid(arrays[f"{index}_centre"], arrays[f"{index}_covariance"], radius)

        return cls(tuple(gate(index) for index in range(arrays["count"].item())))


def threshold_text(value: float) -> str:
    """All the digits of a threshold that was rounded for reading, and no noise from its transform."""
    return f"{value:,.12g}"


@jit
def _in_box(points: np.ndarray, columns: np.ndarray, lows: np.ndarray, highs: np.ndarray) -> np.ndarray:
    inside = np.empty(len(points), np.bool_)
    for row in range(len(points)):
        holds = True
        for side in range(len(columns)):
            value = points[row, np.uint64(columns[side])]
            holds &= (value >= lows[side]) & (value < highs[side])
        inside[row] = holds
    return inside


@jit
def _tally(inside: np.ndarray, units: np.ndarray, counts: np.ndarray) -> None:
    for row in range(len(inside)):
        if inside[row]:
            counts[units[row]] += 1


@jit
def _scaled_squares(points: np.ndarray, centre: np.ndarray, weights: np.ndarray) -> np.ndarray:
    squares = np.empty(len(points))
    for row in range(len(points)):
        total = 0.0
        for column in range(len(centre)):
            total += weights[column] * (points[row, column] - centre[column]) ** 2
        squares[row] = total
    return squares
