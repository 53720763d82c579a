"""Changes in the correlation of two columns, in data too wide to look at every pair."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from ammd.geometry.coordinates import Placed
from ammd.jit import jit
from ammd.rows.families.base import Reading, breadth, inverse_spreads
from ammd.rows.scores import Score

_PAIRS = 128
_MOST_COLUMNS = 1024  # among which pairs are sought


@dataclass(frozen=True, eq=False)
class PairView:
    """The pairs that are most correlated in the pool. A link that only one sample has shows there too."""

    pairs: np.ndarray  # (pairs, 2): positions of columns
    correlations: np.ndarray  # (pairs,)
    frame: np.ndarray  # (2, d): each column's mean, and 1 / its spread
    belief: np.ndarray  # (pairs,), from 0 to 1: that the correlation is more than chance

    @classmethod
    def fit(cls, columns: np.ndarray, varying: np.ndarray) -> "PairView":
        means = columns.mean(axis=0, dtype=np.float64)
        frame, sought = np.array([means, inverse_spreads(columns - means)]), varying[:_MOST_COLUMNS]
        standard = ((columns - frame[0]) * frame[1])[:, sought].astype(np.float32)
        matrix = np.triu(standard.T @ standard, 1) / len(standard)
        # Rounded, so that a change of units cannot reorder pairs that tie.
        sizes = np.abs(matrix).ravel().round(4)
        top = np.flatnonzero(sizes > np.partition(sizes, -_PAIRS)[-_PAIRS] + 1e-6)
        correlations = matrix.ravel()[top].astype(np.float64)
        odds = len(standard) * np.square(correlations) / 2 - np.log(sizes.size)
        pairs = sought[np.column_stack(np.unravel_index(top, matrix.shape))]
        return cls(pairs, correlations, frame, (1 + np.tanh(odds / 2)) / 2)

    def sums(self, points: Placed, units: np.ndarray, n_units: int) -> np.ndarray:
        out = np.zeros((n_units, len(self.pairs)))
        _add_products(points.columns, self.frame, self.pairs, self.correlations, units, out)
        return out

    def read(self, blocks: np.ndarray) -> Reading:
        chances = self.belief + 0.002
        weight = 2 * breadth(int(np.count_nonzero(self.frame[1]))) * min(1, chances.sum())
        each = np.arange(len(self.pairs))[:, None]
        score = Score("single correlations", weight, each, 0.5 * chances / chances.sum())
        return Reading(partial(np.multiply, inverse_spreads(blocks)), [score])


@jit
def _add_products(
    columns: np.ndarray,
    frame: np.ndarray,
    pairs: np.ndarray,
    correlations: np.ndarray,
    units: np.ndarray,
    out: np.ndarray,
) -> None:
    for row in range(len(columns)):
        for index in range(len(pairs)):
            i, j = pairs[index, 0], pairs[index, 1]
            x, y = (
                (columns[row, i] - frame[0, i]) * frame[1, i],
                (columns[row, j] - frame[0, j]) * frame[1, j],
            )
            # What a row adds to the correlation itself, and not to the spreads; damped for outliers.
            squares = x * x + y * y
            out[units[row], index] += (x * y - correlations[index] * squares / 2) / (1 + squares / 16)
