"""Changes in the correlation of two columns, in data too wide to look at every pair."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ammd.geometry.coordinates import Rows
from ammd.geometry.whitening import inverse_spreads
from ammd.jit import jit
from ammd.rows.families.base import Pool
from ammd.rows.families.moments import n_products
from ammd.rows.scores import Score, one_by_one

_PAIRS = 128
_MOST_COLUMNS = 1024  # among which pairs are sought
_LEAST_CHANCE = 0.002  # opposite correlations cancel in the pool


@dataclass(frozen=True, eq=False)
class Correlations:
    """The pairs that are most correlated in the pool. A link that only one sample has shows there too."""

    pairs: np.ndarray  # (pairs, 2): positions of columns
    correlations: np.ndarray  # (pairs,)
    means: np.ndarray  # (d,)
    scales: np.ndarray  # (d,)
    chances: np.ndarray  # (pairs,): that the correlation is real

    @classmethod
    def fit(cls, pool: Pool, rng: np.random.Generator) -> Self | None:
        columns, sought = pool.few.scaled, pool.coordinates.varying[:_MOST_COLUMNS]
        if len(sought) < 2 or n_products(1, len(sought)):
            return None
        means = columns.mean(axis=0, dtype=np.float64)
        scales = inverse_spreads(columns - means)
        standard = ((columns - means) * scales)[:, sought].astype(np.float32)
        matrix = np.triu(standard.T @ standard, 1) / len(standard)
        # Rounded, so that a change of units cannot reorder pairs that tie.
        sizes = np.abs(matrix).ravel().round(4)
        top = np.flatnonzero(sizes > np.partition(sizes, -_PAIRS)[-_PAIRS] + 1e-6)
        correlations = matrix.ravel()[top].astype(np.float64)
        odds = len(standard) * np.square(correlations) / 2 - np.log(sizes.size)
        pairs = sought[np.column_stack(np.unravel_index(top, matrix.shape))]
        chances = (1 + np.tanh(odds / 2)) / 2 + _LEAST_CHANCE
        return cls(pairs, correlations, means, scales, chances) if len(top) else None

    def sums(self, rows: Rows, units: np.ndarray, n_units: int) -> np.ndarray:
        out = np.zeros((n_units, len(self.pairs)))
        _add_products(rows.scaled, self.means, self.scales, self.pairs, self.correlations, units, out)
        return out

    def scores(self, centred: np.ndarray) -> list[Score]:
        each, total = one_by_one(centred, range(len(self.pairs))), self.chances.sum()
        return [
            Score(
                "the strongest correlations",
                *each,
                self.chances / total / 2,
                min(1, total),
                self.pairs,
                "link",
            )
        ]


@jit
def _add_products(
    columns: np.ndarray,
    means: np.ndarray,
    scales: np.ndarray,
    pairs: np.ndarray,
    correlations: np.ndarray,
    units: np.ndarray,
    out: np.ndarray,
) -> None:
    for row in range(len(columns)):
        for index in range(len(pairs)):
            i, j = pairs[index, 0], pairs[index, 1]
            x, y = (columns[row, i] - means[i]) * scales[i], (columns[row, j] - means[j]) * scales[j]
            # What a row adds to the correlation itself, and not to the spreads; damped for outliers.
            squares = x * x + y * y
            out[units[row], index] += (x * y - correlations[index] * squares / 2) / (1 + squares / 16)
