"""Gates: rules that say which points lie inside, and that a person can read and a sorter can run."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ammd.errors import InputError
from ammd.geometry.gates.cuts import Units
from ammd.geometry.gates.inside import Rules, fill_inside, scaled_squares, tally
from ammd.jit import readable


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
        return GateSet((self,)).contains(points)[:, 0]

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
        if self.is_upright:
            centre = np.array(self.centre, float)
            return scaled_squares(_readable(points, len(centre)), centre, self.column_weights)
        whitened = (points - self.centre) @ self._whitening
        return np.einsum("nd,nd->n", whitened, whitened)

    def contains(self, points: np.ndarray) -> np.ndarray:
        return self.squared_distances(points) <= self.radius**2

    @property
    def column_weights(self) -> np.ndarray:
        """Of the squared offsets from the centre, if it is upright."""
        return 1 / np.diagonal(self.covariance).astype(float)

    @cached_property
    def is_upright(self) -> bool:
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
        fill_inside(self._rules, _readable(points, self._rules.columns.max(initial=-1) + 1), inside)
        for row, gate in zip(inside, self.gates, strict=True):
            if isinstance(gate, Ellipsoid) and not gate.is_upright:
                row[:] = gate.contains(points)
        return inside.T

    @cached_property
    def _rules(self) -> Rules:
        numbered = list(enumerate(self.gates))
        sides = [(at, *side) for at, gate in numbered if isinstance(gate, Box) for side in gate.sides()]
        balls = {at: gate for at, gate in numbered if isinstance(gate, Ellipsoid) and gate.is_upright}
        owners, columns, lows, highs = np.array(sides, float).reshape(-1, 4).T.copy()
        width = max((len(ball.centre) for ball in balls.values()), default=0)
        used = np.union1d(columns, np.arange(width)).astype(np.intp)
        return Rules(
            used,
            owners.astype(np.intp),
            np.asarray(used.searchsorted(columns)),
            lows,
            highs,
            np.array(list(balls), np.intp),
            np.array([ball.centre for ball in balls.values()], float).reshape(len(balls), width),
            np.array([ball.column_weights for ball in balls.values()], float).reshape(len(balls), width),
            np.array([ball.radius**2 for ball in balls.values()], float),
        )

    def first_of(self, points: np.ndarray) -> np.ndarray:
        """The number, from 1, of the first gate that holds each point; 0 if none does."""
        numbers = np.zeros(len(points), int)
        for number, inside in reversed(list(enumerate(self.contains(points).T, 1))):
            numbers[inside] = number
        return numbers

    def sums(self, points: np.ndarray, units: np.ndarray, n_units: int) -> np.ndarray:
        return tally(self.contains(points).T, units, n_units).T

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


def _readable(points: np.ndarray, n_columns: int) -> np.ndarray:
    """The compiled loops trust that the points have the columns that a gate uses."""
    if points.ndim != 2 or points.shape[1] < n_columns:
        raise InputError(f"The gate needs rows of {n_columns} columns or more, not the shape {points.shape}.")
    return readable(points)
