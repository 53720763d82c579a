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

_LONG_TAILED = 5, 25  # excess kurtosis, from which a feature begins to be moved by rare rows, and wholly is
# How many of those in a score one row may move fully, and how many more if the sample is the baseline's size.
_RARE_FEATURES, _MORE_RARE_FEATURES = 1.5, 40


@dataclass(frozen=True, eq=False)
class Limits:
    reaches: np.ndarray  # (2, features): the farthest that a row may lie below and above its sample's centre
    lengths: np.ndarray  # (scores,): the greatest squared length of a row's features, each over its reach
    rarities: np.ndarray  # (features,): from 0 to 1, how far each is moved by a few rare rows
    n_rows: int  # held out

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
        rarities = np.interp(np.square(rows.jumps).max(axis=0) / rows.pooled, _LONG_TAILED, [0, 1])
        return cls(reaches, np.maximum(lengths, 1), rarities, len(residuals))

    def means(self, features: Features, samples: Sequence[np.ndarray], centres: np.ndarray) -> np.ndarray:
        """Each sample's mean features, once its rows are held within the limits around its centre."""
        sizes = np.array([len(rows) for rows in samples])
        owners, totals = np.repeat(np.arange(len(samples)), sizes), np.zeros_like(centres)
        # In a small sample, two rows of a rare kind are less rare than the many features they move suggest.
        rare = self.rarities, _RARE_FEATURES + _MORE_RARE_FEATURES * sizes / self.n_rows
        for run, table in features.of_rows(np.concatenate(samples)):
            _add_limited(
                table, owners[run], centres, self.reaches, self.lengths, *rare, _bounds(features), totals
            )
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
    rarities: np.ndarray,
    rare_lengths: np.ndarray,
    bounds: np.ndarray,
    out: np.ndarray,
) -> None:
    scales, held = 1 / np.maximum(reaches[0], reaches[1]), np.empty(table.shape[1])
    for row, owner in enumerate(owners):
        for at in range(len(held)):
            held[at] = min(max(table[row, at] - centres[owner, at], -reaches[0, at]), reaches[1, at])
        for score in range(len(lengths)):
            start, stop, length, rare = np.uint64(bounds[score]), np.uint64(bounds[score + 1]), 1e-30, 1e-30
            for place in range(start, stop):
                square = (held[place] * scales[place]) ** 2
                length, rare = length + square, rare + rarities[place] * square
            factor = np.sqrt(min(1.0, lengths[score] / length, rare_lengths[owner] / rare))
            for place in range(start, stop):
                out[owner, place] += factor * held[place]
