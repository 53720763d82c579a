"""How much one row may count.

A baseline of m rows says nothing of what is rarer than 1 in m, so one sample in m / n has a row unlike any of
its own. Such a row may move many features a long way, and would pass for overwhelming evidence. Held to the
limits of the rows that the baseline did show, it counts as the one row that it is.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ammd.jit import jit
from ammd.rows.baseline.features import Features
from ammd.rows.baseline.variation import RowVariation


@dataclass(frozen=True, eq=False)
class Limits:
    reaches: np.ndarray  # (2, features): the farthest that a row may lie below and above its sample's centre
    lengths: np.ndarray  # (scores,): the greatest squared length of a row's features, each over its reach

    @classmethod
    def fit(cls, features: Features, residuals: np.ndarray, rows: RowVariation, *, has_units: bool) -> Self:
        """From the held-out rows' features, less their strata's means."""
        seen = np.array([-residuals.min(axis=0), residuals.max(axis=0)])
        reaches = np.maximum(seen, np.maximum(rows.jumps, np.sqrt(rows.pooled))).astype(np.float32)
        squares = np.square(residuals / reaches.max(axis=0))
        lengths = np.add.reduceat(squares, _bounds(features)[:-1], axis=1).max(axis=0)
        reaches += np.ptp(rows.means, axis=0)  # a sample's centre lies among those of its strata
        if has_units:  # whose centres may lie anywhere in the range
            reaches[:] = reaches.sum(axis=0)
        return cls(reaches, np.maximum(lengths, 1))

    def means(self, features: Features, samples: Sequence[np.ndarray], centres: np.ndarray) -> np.ndarray:
        """Each sample's mean features, once its rows are held within the limits around its centre."""
        sizes = np.array([len(rows) for rows in samples])
        owners, totals = np.repeat(np.arange(len(samples)), sizes), np.zeros_like(centres)
        for run, table in features.of_rows(np.concatenate(samples)):
            _add_limited(table, owners[run], centres, self.reaches, self.lengths, _bounds(features), totals)
        return centres + totals / sizes[:, None]


def _bounds(features: Features) -> np.ndarray:
    return np.array([0, *(own[-1, -1] + 1 for own in features.scores.positions)])


@jit
def _add_limited(
    table: np.ndarray,
    owners: np.ndarray,
    centres: np.ndarray,
    reaches: np.ndarray,
    lengths: np.ndarray,
    bounds: np.ndarray,
    out: np.ndarray,
) -> None:
    scales, held = 1 / np.maximum(reaches[0], reaches[1]), np.empty(table.shape[1])
    for row, owner in enumerate(owners):
        for at in range(len(held)):
            held[at] = min(max(table[row, at] - centres[owner, at], -reaches[0, at]), reaches[1, at])
        for score in range(len(lengths)):
            start, stop, length = np.uint64(bounds[score]), np.uint64(bounds[score + 1]), 1e-30
            for place in range(start, stop):
                length += (held[place] * scales[place]) ** 2
            factor = min(1.0, np.sqrt(lengths[score] / length))
            for place in range(start, stop):
                out[owner, place] += factor * held[place]
