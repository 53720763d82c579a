"""The baseline's own family: the standardised columns as they are, whose shift is the plainest distance."""

from dataclasses import dataclass

import numpy as np

from ammd.geometry.coordinates import Rows
from ammd.jit import jit
from ammd.rows.scores import Score, one_by_one


@dataclass(frozen=True, eq=False)
class Centres:
    n_columns: int

    def sums(self, rows: Rows, units: np.ndarray, n_units: int) -> np.ndarray:
        out = np.zeros((n_units, self.n_columns))
        _add_rows(rows.scaled, units, out)
        return out

    def scores(self, centred: np.ndarray) -> list[Score]:
        return [Score("the centres of many columns", *one_by_one(centred, range(self.n_columns)))]


@jit
def _add_rows(rows: np.ndarray, units: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(rows)):
        for column in range(rows.shape[1]):
            out[units[row], column] += rows[row, column]
