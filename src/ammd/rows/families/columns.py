"""Changes in the centre, spread or shape of single columns, or of many at once."""

from dataclasses import dataclass, replace

import numpy as np

from ammd.geometry.coordinates import Coordinates, Placed
from ammd.jit import jit
from ammd.rows.families.base import Reading, breadth, inverse_spreads, slow_breadth, whitener
from ammd.rows.scores import Score

SHAPES = "the shapes of single columns"
_DEGREES = 5  # from 2 up
_MOST_SHAPES = 128


@dataclass(frozen=True, eq=False)
class ColumnView:
    """Each column's rank, its damped square, its value and, for its shape, polynomials of its rank."""

    coordinates: Coordinates

    @property
    def n_kinds(self) -> int:
        # The neighbourhoods already see the shape of a lone column.
        return 3 + _DEGREES * (1 < len(self.coordinates.varying) <= _MOST_SHAPES)

    def sums(self, points: Placed, units: np.ndarray, n_units: int) -> np.ndarray:
        knots = self.coordinates.knots
        middles, slopes = (knots[1:] + knots[:-1]) / 2, 1 / np.maximum(np.diff(knots, axis=0), 1e-6)
        out = np.zeros((n_units, self.n_kinds, knots.shape[1]))
        _add_columns(points.columns, middles, slopes, units, out)
        return out.reshape(n_units, -1)

    def read(self, blocks: np.ndarray) -> Reading:
        width, axes = blocks.shape[1] // self.n_kinds, self.coordinates.axes
        scales = inverse_spreads(blocks[:, : 2 * width]).reshape(2, width)
        live = np.flatnonzero(scales[0])
        count, each, wide = len(live), np.arange(len(live))[:, None], breadth(len(live))
        whiten = _Whitening(width, live, scales[:, live], np.ones(2))
        whiten = replace(whiten, total_scales=inverse_spreads(whiten(blocks)[:, 2 * count :]))
        scores = []
        if count > 0:
            chance = min(0.5, 0.6 / np.sqrt(count))
            scores.append(Score("the centres of single columns", 1.8 * max(wide, 0.5), each, chance))
            scores.append(Score("the spreads of single columns", 1.3 * wide**0.5, each + count, chance))
        if count > 1:
            scores.append(Score("a shift common to all columns", 1.5, np.array([2 * count])))
            scores.append(
                Score("a spread common to all columns", 0.4 * wide**1.45, np.array([2 * count + 1]))
            )
        if axes is not None:
            # The leading components are shrunk to the size of the rest, so that they cannot drown it.
            values = blocks[:, 2 * width : 3 * width]
            variances = np.square(values @ axes).mean(axis=0)
            rest = max(np.square(values).mean(axis=0).sum() - variances.sum(), 1e-6) / max(count, 1)
            shrinks = 1 - np.sqrt(np.minimum(1, 4 * rest / np.maximum(variances, 1e-12)))
            whiten = replace(whiten, shrinking=(axes, shrinks, rest**-0.5))
            scores.append(Score("the centres of many columns", 10, each.ravel() + 2 * count + 2))
        if self.n_kinds > 3:
            start, by_column = whiten(blocks[:1]).shape[1], whiten.by_column(blocks)
            covariances = by_column.mT @ by_column / len(blocks)
            # What is left after the centre and the spread: nothing, for a column of up to three values.
            shapes = whitener(covariances, 0.01 * np.einsum("cii->ci", covariances) + 1e-8)[:, :, 3:]
            whiten, places = replace(whiten, shapes=shapes), start + each * shapes.shape[2]
            groups, weight = places + np.arange(shapes.shape[2]), 1.2 * slow_breadth(count)
            scores.append(Score(SHAPES, weight, groups, 1 / max(count, 2)))
        return Reading(whiten, scores)


@dataclass(frozen=True, eq=False)
class _Whitening:
    """Gives the live columns' ranks, their squares, the total of each, then any values and shapes."""

    width: int
    live: np.ndarray
    scales: np.ndarray
    total_scales: np.ndarray
    shrinking: tuple[np.ndarray, np.ndarray, float] | None = None
    shapes: np.ndarray | None = None

    def by_column(self, sums: np.ndarray) -> np.ndarray:
        """All but the values, with shape (live columns, units, kinds)."""
        return np.delete(sums.reshape(len(sums), -1, self.width)[:, :, self.live], 2, 1).transpose(2, 0, 1)

    def __call__(self, sums: np.ndarray) -> np.ndarray:
        sums = sums.reshape(len(sums), -1, self.width)
        single = sums[:, :2, self.live] * self.scales
        parts = [single.reshape(len(sums), -1), single.sum(axis=2) * self.total_scales]
        if self.shrinking:
            axes, shrinks, scale = self.shrinking
            parts.append((sums[:, 2] - (sums[:, 2] @ axes * shrinks) @ axes.T)[:, self.live] * scale)
        if self.shapes is not None:
            parts += list(self.by_column(sums) @ self.shapes)
        return np.hstack(parts)


@jit
def _add_columns(
    columns: np.ndarray, middles: np.ndarray, slopes: np.ndarray, units: np.ndarray, out: np.ndarray
) -> None:
    half, ranks = np.float32(0.5), np.empty(columns.shape[1], np.float32)
    for row in range(len(columns)):
        for column in range(len(ranks)):
            ranks[column] = 0
        for knot in range(len(middles)):
            for column in range(len(ranks)):
                passed = (columns[row, column] - middles[knot, column]) * slopes[knot, column]
                ranks[column] += min(max(passed, -half), half)
        for column in range(len(ranks)):
            value = np.float64(columns[row, column])
            out[units[row], 0, column] += ranks[column]
            out[units[row], 1, column] += value * value / (1 + value * value / 6)
            out[units[row], 2, column] += value
        if out.shape[1] > 3:
            unit = units[row]
            for column in range(len(ranks)):
                # Chebyshev's recurrence, on a rank from -1 to 1.
                rank = 2.0 * ranks[column] / len(middles)
                before, latest = 1.0, rank
                for degree in range(_DEGREES):
                    before, latest = latest, 2 * rank * latest - before
                    out[unit, 3 + degree, column] += latest
