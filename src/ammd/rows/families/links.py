"""Changes in how a category, or a column's gaps, goes with another column."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ammd.data.kinds import Kind
from ammd.geometry.bins import bins_of, cross_counts, quantile_edges, sum_tables
from ammd.geometry.coordinates import Rows
from ammd.geometry.lookup import UNKNOWN, Lookup, keys_of, most_common_first
from ammd.geometry.whitening import inverse_spreads
from ammd.rows.families.base import Pool
from ammd.rows.scores import Score, one_by_one

_BINS, _NUMBER_BINS = 32, 10
_MOST_COLUMNS = 64  # of each kind, among which pairs are sought
_MOST_PAIRS = 128
_PRODUCTS = 7
_PRIOR_ROWS = 1.0  # added to each cell, so that one row in a rare cell is no surprise
_SURPRISE_LIMIT = 10  # a combination counts as at most so many times too rare


@dataclass(frozen=True, eq=False)
class Links:
    """Tables over the bins of two columns. A category's bins are its levels; gaps are a category too.

    A pair's first table says how surprising each combination is in the pool, which is what rises when a
    link breaks. The others are products of a contrast in each column, for a link that changes in any way.
    """

    categories: np.ndarray  # positions of columns
    lookup: Lookup
    gapped: np.ndarray  # positions of the columns of numbers that have gaps
    numbers: np.ndarray
    edges: np.ndarray
    pairs: np.ndarray  # (P, 2): among the categories, then the gapped, then the numbers
    tables: np.ndarray  # (P, bins, bins, 1 + products)
    rises: np.ndarray  # (P,): in the mean surprise, were the two columns to become independent

    @classmethod
    def fit(cls, pool: Pool, rng: np.random.Generator) -> Self | None:
        values, varying = pool.rows.values, pool.coordinates.varying
        is_category = np.array([kind == Kind.CATEGORY for kind in pool.kinds])
        categories = np.flatnonzero(is_category)[:_MOST_COLUMNS]
        gapped = np.flatnonzero(np.isnan(values.min(axis=0)) & ~is_category)[:_MOST_COLUMNS]
        if not len(categories) + len(gapped):
            return None
        known = [most_common_first(keys)[0][: _BINS - 1] for keys in keys_of(values, categories)]
        numbers = varying[:_MOST_COLUMNS]
        edges = quantile_edges(np.sort(pool.rows.scaled[:, numbers].T), _NUMBER_BINS)
        unfitted = cls(categories, Lookup.of(known), gapped, numbers, edges, *np.empty((3, 0)))
        bins, columns, n_unordered = (
            unfitted._bins(pool.rows),
            unfitted.columns,
            len(categories) + len(gapped),
        )

        shares = np.array([np.bincount(own, minlength=_BINS) for own in bins]) / bins.shape[1]
        pairs = np.column_stack(np.triu_indices(len(bins), 1))
        varies = shares.max(axis=1) < 1
        pairs = pairs[
            (pairs[:, 0] < n_unordered) & varies[pairs].all(axis=1) & (np.ptp(columns[pairs], axis=1) > 0)
        ]
        if not len(pairs):
            return None
        counts = cross_counts(bins, pairs, _BINS)
        real, strengths = _dependence(counts)
        chosen = np.sort(np.argsort(-strengths.round(2), kind="stable")[:_MOST_PAIRS])
        pairs, (surprises, rises) = pairs[chosen], _surprises(counts[chosen].astype(np.float64))
        contrasts = [_contrasts(own, ordered=index >= n_unordered) for index, own in enumerate(shares)]
        products = [_products(contrasts[first], contrasts[second]) for first, second in pairs]
        tables = np.concatenate([surprises[..., None], products], axis=3, dtype=np.float32)
        return replace(unfitted, pairs=pairs, tables=tables, rises=rises * real[chosen])

    @property
    def columns(self) -> np.ndarray:
        return np.concatenate([self.categories, self.gapped, self.numbers])

    def _bins(self, rows: Rows) -> np.ndarray:
        levels = self.lookup.find(keys_of(rows.values, self.categories))
        levels[levels == UNKNOWN] = _BINS - 1
        gaps = np.isnan(rows.values[:, self.gapped].T)
        parts = levels, gaps, bins_of(rows.scaled, self.numbers, self.edges)
        return np.ascontiguousarray(np.concatenate(parts, dtype=np.uint8, casting="unsafe"))

    def sums(self, rows: Rows, units: np.ndarray, n_units: int) -> np.ndarray:
        return sum_tables(self._bins(rows), self.pairs, self.tables, units, n_units).reshape(n_units, -1)

    def scores(self, centred: np.ndarray) -> list[Score]:
        inputs = np.arange(centred.shape[1]).reshape(len(self.pairs), -1)
        live = np.flatnonzero(inverse_spreads(centred))
        if not len(live):
            return []
        pair, table = np.divmod(live, inputs.shape[1])
        # Half of the chance goes to the surprises, and the rest mostly to the simplest products.
        chances = np.where(table == 0, 1, 0.4 / np.maximum(table, 1)) / len(self.pairs) / 2
        blamed = self.columns[self.pairs]
        scores = [
            Score("single links", *one_by_one(centred, live), chances, columns=blamed[pair], change="link")
        ]
        if self.rises.any():
            columns, directions = self._detachments(centred[:, inputs[:, 0]])
            scores.append(
                Score(
                    "all the links of one column",
                    inputs[None, :, 0],
                    directions[:, :, None],
                    1 / len(columns),
                    columns=columns[:, None],
                    change="link",
                )
            )
        return scores

    def _detachments(self, surprises: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The linked columns and, for each, the mix of surprises that best shows it parting from the rest."""
        blamed = self.columns[self.pairs]
        columns = np.unique(blamed[self.rises > 0])
        covariance = surprises.T @ surprises / len(surprises)
        covariance += np.diag(0.2 * np.diag(covariance) + 1e-6)
        directions = np.zeros((len(columns), len(self.pairs)))
        for direction, column in zip(directions, columns, strict=True):
            own = np.flatnonzero((blamed == column).any(axis=1) & (self.rises > 0))
            direction[own] = np.linalg.solve(covariance[np.ix_(own, own)], self.rises[own])
        return columns, directions * inverse_spreads(surprises @ directions.T)[:, None]


def _expected(counts: np.ndarray) -> np.ndarray:
    return counts.sum(axis=2)[:, :, None] * counts.sum(axis=1)[:, None] / counts[0].sum()


def _dependence(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The part of each table's chi-square that chance does not explain, and its standard score."""
    expected = _expected(counts)
    chi_square = (np.square(counts - expected) / (expected + _PRIOR_ROWS)).sum(axis=(1, 2), dtype=np.float64)
    by_chance = (expected / (expected + _PRIOR_ROWS)).sum(axis=(1, 2), dtype=np.float64)
    return np.maximum(1 - by_chance / np.maximum(chi_square, 1e-9), 0), (chi_square - by_chance) / np.sqrt(
        by_chance
    )


def _surprises(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How much rarer each cell is than under independence, and how far the mean of that would then rise."""
    expected = _expected(counts)
    tables = 1 / ((counts + _PRIOR_ROWS) / (expected + _PRIOR_ROWS) + 1 / _SURPRISE_LIMIT)
    # What either column explains alone is taken out, so that a change in its own shares is not a link's.
    weights = counts + 0.02 * expected + 1e-9
    for axis in (1, 2) * 4:
        tables -= (weights * tables).sum(axis=axis, keepdims=True) / weights.sum(axis=axis, keepdims=True)
    return tables, ((expected - counts) * tables).sum(axis=(1, 2)) / counts[0].sum()


def _contrasts(shares: np.ndarray, *, ordered: bool) -> np.ndarray:
    """(contrasts, bins), centred and the simplest first: powers of the rank, or each common level."""
    n_contrasts = np.count_nonzero(shares) - 1
    if ordered:
        ranks = 2 * np.cumsum(shares) - shares - 1
        contrasts = np.array([ranks, np.square(ranks)])[:n_contrasts]
    else:
        contrasts = np.eye(_BINS)[np.flatnonzero(shares)[: min(n_contrasts, _PRODUCTS)]]
    return contrasts - (contrasts @ shares)[:, None]


def _products(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(bins, bins, products): the simplest products of one contrast of each, and then zeros."""
    i, j = np.indices((len(first), len(second))).reshape(2, -1)
    simplest = np.argsort((i + 1) * (j + 1) ** 2, kind="stable")[:_PRODUCTS]
    tables = np.zeros((_BINS, _BINS, _PRODUCTS))
    tables[:, :, : len(simplest)] = first[i[simplest]].T[:, None] * second[j[simplest]].T
    return tables
