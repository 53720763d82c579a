"""Knowing the rows that the features were fitted to, should a sample hold them.

The features suit those rows too well, so a baseline's own days or controls would seem to differ from it.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from ammd.data.copies import row_hashes

_SPARE_BITS = 5  # so short are the marks that about one other row in 2**5 has one too, and none gives its row
_CLEAR = 4  # standard deviations


class PoolMarks(NamedTuple):
    marks: np.ndarray  # short hashes of the rows that come once in the pool
    n_bits: int
    rate: float  # the share of held-out rows that have a mark

    @classmethod
    def fit(cls, pool: np.ndarray, held_out: np.ndarray) -> Self:
        n_bits = len(pool).bit_length() + _SPARE_BITS
        hashes, counts = np.unique(row_hashes(pool), return_counts=True)
        marks = np.unique(_marks(hashes[counts == 1], n_bits))
        return cls(marks, n_bits, float(np.isin(_marks(row_hashes(held_out), n_bits), marks).mean()))

    def others(self, rows: np.ndarray) -> np.ndarray:
        """The rows without one of each that is marked, if far more are marked than chance would have it."""
        hashes, firsts = np.unique(row_hashes(rows), return_index=True)
        marked, expected = firsts[np.isin(_marks(hashes, self.n_bits), self.marks)], self.rate * len(rows)
        if len(marked) <= expected + _CLEAR * math.sqrt(expected * (1 - self.rate) + 1):
            return rows
        return np.delete(rows, marked, axis=0)


def _marks(hashes: np.ndarray, n_bits: int) -> np.ndarray:
    return (hashes >> np.uint64(64 - n_bits)).astype(np.uint32)
