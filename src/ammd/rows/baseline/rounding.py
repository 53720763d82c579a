"""The baseline's own family for values that were rounded to fewer digits, or no longer are.

A test of two samples sees the ties in its pool. A baseline's pool lacks the sample, so it counts digits.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ammd.geometry.coordinates import Coordinates, Rows
from ammd.jit import jit
from ammd.rows.scores import Score, one_by_one

_STEPS = np.array([1, 0.1, 0.01, 0.001])  # times the power of ten below a column's central range
_MOST_COLUMNS = 128
_SLACK = 2e-7  # relative: what single precision loses


@dataclass(frozen=True, eq=False)
class Rounding:
    """For each column, of how many decimal steps a value is a multiple."""

    columns: np.ndarray  # (c,)
    factors: np.ndarray  # (steps, c): 1 / each step

    @classmethod
    def fit(cls, coordinates: Coordinates) -> Self | None:
        if not len(columns := coordinates.varying[:_MOST_COLUMNS]):
            return None
        return cls(columns, 10 ** np.ceil(np.log10(coordinates.scaler.scales[columns])) / _STEPS[:, None])

    def sums(self, rows: Rows, units: np.ndarray, n_units: int) -> np.ndarray:
        values, out = rows.values.take(self.columns, axis=1), np.zeros((n_units, len(self.columns)))
        if np.isnan(values.min(initial=0)):
            values = np.where(
                np.isnan(values), np.e * 1e-4 / self.factors[0], values
            )  # a multiple of no step
        _add_multiples(values, self.factors, units, out)
        return out

    def scores(self, centred: np.ndarray) -> list[Score]:
        each, chance = one_by_one(centred, range(len(self.columns))), 1 / max(len(self.columns), 2)
        return [
            Score(
                "the rounding of single columns",
                *each,
                chance,
                columns=self.columns[:, None],
                change="precision",
            )
        ]


@jit
def _add_multiples(values: np.ndarray, factors: np.ndarray, units: np.ndarray, out: np.ndarray) -> None:
    for row, unit in enumerate(units):
        for step in range(len(factors)):
            for column in range(values.shape[1]):
                count = values[row, column] * factors[step, column]
                out[unit, column] += np.float64(abs(count - np.rint(count)) <= _SLACK * abs(count))
