"""A fine pattern in two columns, to which all the other columns are noise."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ammd.geometry.bins import bins_of, cross_counts, quantile_edges, sum_tables
from ammd.geometry.coordinates import Rows
from ammd.rows.families.base import Pool
from ammd.rows.scores import Score, one_by_one

_BINS, _WAVES = 24, 12
_FEWEST_COLUMNS = 3  # in two, the affinities are already a slice
_MOST_COLUMNS = 32
_MOST_CELLS = 1 << 21  # rows times pairs
_MOST_SLICES = 12
_ROWS_PER_BIN = 4
_NEARLY_EVEN = 0.1
_SIGNAL = 0.8  # the part of a wave's energy that is signal, in a slice that has a pattern
_ODDS_AGAINST = 4  # any slice's having a pattern, before the pool is seen
_LEAST_CHANCE = 0.02

_ORDERS = np.arange(1, _WAVES + 1)
# A pattern has a few waves, more likely slow ones. The very slowest are correlations, and are left to those.
_ROUGHNESS = np.outer(_ORDERS, _ORDERS)
_WAVE_ODDS = np.where(_ROUGHNESS > 2, 0.2 / _ROUGHNESS, 0).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Slices:
    """The patterns that pairs of columns show in the pool, as sums of waves in their ranks.

    A pattern that only one sample has shows in the pool at half its strength. So the pool says where to
    look and for what, and the test pays for a few features instead of every cell of every slice.
    """

    columns: np.ndarray  # (c,)
    edges: np.ndarray  # (c, bins - 1)
    pairs: np.ndarray  # (P, 2): among the columns
    tables: np.ndarray  # (P, bins, bins, 1)
    chances: np.ndarray  # (P,): that the pattern is real

    @classmethod
    def fit(cls, pool: Pool, rng: np.random.Generator) -> Self | None:
        columns = pool.coordinates.varying[:_MOST_COLUMNS]
        if len(columns) < _FEWEST_COLUMNS or len(pool.rows.scaled) < _ROWS_PER_BIN * _BINS:
            return None
        pairs = np.column_stack(np.triu_indices(len(columns), 1))
        scaled = pool.rows.scaled[: _MOST_CELLS // len(pairs)]
        edges = quantile_edges(np.sort(scaled[:1024, columns].T), _BINS)
        bins = bins_of(scaled, columns, edges)
        shares = np.array([np.bincount(own, minlength=_BINS) for own in bins]) / len(scaled)
        if np.abs(shares * _BINS - 1).max() < _NEARLY_EVEN:
            waves = np.broadcast_to(_EVEN_WAVES, (len(columns), *_EVEN_WAVES.shape))
        else:
            waves = _waves(shares)
        first, second = waves[pairs[:, 0]], waves[pairs[:, 1]]
        counts = cross_counts(bins, pairs, _BINS)[:, None] / np.float32(np.sqrt(len(scaled)))
        sizes = first.mT @ counts @ second  # (pairs, phases, waves, waves): standard normal without a pattern

        # Each wave's odds of being real, and then each slice's log Bayes factor against having no pattern.
        odds = _WAVE_ODDS * (1 - _SIGNAL) ** 0.5 * np.exp(np.minimum(_SIGNAL / 2 * np.square(sizes), 60))
        by_phase = np.log1p(odds).sum(axis=(2, 3)) - np.log1p(_WAVE_ODDS).sum()
        evidence = by_phase.max(axis=1)
        chances = (1 + np.tanh((evidence - np.log(_ODDS_AGAINST * len(pairs))) / 2)) / 2
        chosen = np.argsort(-evidence.round(2), kind="stable")[:_MOST_SLICES]
        chosen = chosen[(chances[chosen] > _LEAST_CHANCE) & (evidence[chosen] > 0)]
        if not len(chosen):
            return None
        best = chosen, by_phase[chosen].argmax(axis=1)
        patterns = sizes[best] * odds[best] / (1 + odds[best])
        patterns /= np.abs(patterns).max(axis=(1, 2), keepdims=True)
        tables = first[best] @ patterns @ second[best].mT
        used, among = np.unique(pairs[chosen], return_inverse=True)
        return cls(
            columns[used],
            edges[used],
            among.reshape(-1, 2),
            tables[..., None].copy(),
            chances[chosen].astype(float),
        )

    def sums(self, rows: Rows, units: np.ndarray, n_units: int) -> np.ndarray:
        bins = bins_of(rows.scaled, self.columns, self.edges)
        return sum_tables(bins, self.pairs, self.tables, units, n_units)[:, :, 0]

    def scores(self, centred: np.ndarray) -> list[Score]:
        each, total = one_by_one(centred, range(len(self.pairs))), self.chances.sum()
        # Patterns in many slices are just the data's ordinary structure, which other scores watch too.
        trust = min(total, total**-0.5)
        blamed = self.columns[self.pairs]
        return [
            Score("a fine pattern in two columns", *each, self.chances / total / 2, trust, blamed, "link")
        ]


def _waves(shares: np.ndarray) -> np.ndarray:
    """(columns, 2, bins, waves): cosines and sines, orthonormal under each column's shares of rows.

    Where ties leave a column few bins, the faster waves are zero.
    """
    ranks, roots = np.cumsum(shares, axis=1) - shares / 2, np.sqrt(shares)[:, None, :, None]
    angles = np.pi * ranks[:, :, None] * np.arange(_WAVES + 1)
    plain = np.stack([np.cos(angles), np.sin(angles)], axis=1)
    plain[..., 0] = 1
    axes, triangle = np.linalg.qr(roots * plain)
    possible = np.logical_and.accumulate(np.abs(np.einsum("cpii->cpi", triangle)) > 1e-3, axis=2)
    waves = axes * possible[:, :, None] / np.where(roots > 0, roots, np.inf)
    return waves[..., 1:].astype(np.float32)


_EVEN_WAVES = _waves(np.full((1, _BINS), 1 / _BINS))[0]
