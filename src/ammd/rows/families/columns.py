"""Changes in the centre, spread or shape of single columns, or of many in one direction."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ammd.geometry.coordinates import Rows
from ammd.geometry.whitening import inverse_spreads, whitener
from ammd.jit import jit
from ammd.rows.families.base import Pool
from ammd.rows.scores import Score, one_by_one

_KNOTS = 12
_DEGREES = 5  # from 2 up
_MOST_SHAPES = 128


@dataclass(frozen=True, eq=False)
class Columns:
    """Each column's rank, its damped square and, for its shape, polynomials of its rank."""

    knots: np.ndarray  # (knots, d): evenly spaced quantiles, between which ranks are linear
    n_degrees: int

    @classmethod
    def fit(cls, pool: Pool, rng: np.random.Generator) -> Self:
        ordered = np.sort(pool.rows.scaled.T, axis=1).T
        knots = ordered[np.linspace(0, len(ordered) - 1, _KNOTS).round().astype(int)]
        # The affinities already see the shape of a lone column.
        return cls(knots, _DEGREES if 1 < len(pool.coordinates.varying) <= _MOST_SHAPES else 0)

    def sums(self, rows: Rows, units: np.ndarray, n_units: int) -> np.ndarray:
        middles, slopes = (
            (self.knots[1:] + self.knots[:-1]) / 2,
            1 / np.maximum(np.diff(self.knots, axis=0), 1e-6),
        )
        out = np.zeros((n_units, 2 + self.n_degrees, self.knots.shape[1]))
        _add_columns(rows.scaled, middles, slopes, units, out)
        return out.reshape(n_units, -1)

    def scores(self, centred: np.ndarray) -> list[Score]:
        width = self.knots.shape[1]
        live = np.flatnonzero(inverse_spreads(centred[:, :width]))
        if not len(live):
            return []
        inputs, columns = live + width * np.arange(2 + self.n_degrees)[:, None], live[:, None]
        scores, chance = [], min(0.5, 0.6 / np.sqrt(len(live)))
        for change, own in ("centre", inputs[0]), ("spread", inputs[1]):
            each = one_by_one(centred, own)
            scores.append(
                Score(f"the {change}s of single columns", *each, chance, columns=columns, change=change)
            )
            if len(live) > 1:
                total = each[1][:, 0] * inverse_spreads(centred[:, own] @ each[1][:, 0])
                scores.append(Score(f"the {change}s of all columns alike", own[None], total[None]))
        if self.n_degrees:
            by_column = centred[:, inputs.T].transpose(1, 0, 2)
            covariances = by_column.mT @ by_column / len(centred)
            # What is left after the centre and the spread: nothing, for a column of up to three values.
            shapes = whitener(covariances, 0.01 * np.einsum("cii->ci", covariances) + 1e-8)[:, :, 3:]
            chance = 1 / max(len(live), 2)
            scores.append(
                Score(
                    "the shapes of single columns", inputs.T, shapes, chance, columns=columns, change="shape"
                )
            )
        return scores


@jit
def _add_columns(
    columns: np.ndarray, middles: np.ndarray, slopes: np.ndarray, units: np.ndarray, out: np.ndarray
) -> None:
    half, ranks = np.float32(0.5), np.empty(columns.shape[1], np.float32)
    for row in range(len(columns)):
        unit = units[row]
        for column in range(len(ranks)):
            ranks[column] = 0
        for knot in range(len(middles)):
            for column in range(len(ranks)):
                passed = (columns[row, column] - middles[knot, column]) * slopes[knot, column]
                ranks[column] += min(max(passed, -half), half)
        for column in range(len(ranks)):
            square = np.float64(columns[row, column]) ** 2
            out[unit, 0, column] += ranks[column]
            out[unit, 1, column] += square / (1 + square / 6)
        if out.shape[1] > 2:
            for column in range(len(ranks)):
                # Chebyshev's recurrence, on a rank from -1 to 1.
                rank = 2.0 * ranks[column] / len(middles)
                before, latest = 1.0, rank
                for degree in range(_DEGREES):
                    before, latest = latest, 2 * rank * latest - before
                    out[unit, 2 + degree, column] += latest
