"""Columns cut into a few bins, and tables over the bins of two columns."""

import numpy as np

from ammd.jit import jit

# A cut lies this far from one value to the next. Halfway, a value that the pool lacks could lie on it.
_BETWEEN = 0.37


def mid_ranks(values: np.ndarray) -> np.ndarray:
    """Ranks between 0 and 1. Equal values share the middle of theirs, and gaps have 0.5."""
    gaps = np.isnan(values)
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.where(gaps, 0.5, (np.cumsum(counts) - counts / 2)[places] / max(int((~gaps).sum()), 1))


def quantile_edges(ordered: np.ndarray, n_bins: int) -> np.ndarray:
    """(columns, n_bins - 1) float32, from (columns, n) sorted values. Equal values share a bin."""
    ranks = np.maximum(np.arange(1, n_bins) * ordered.shape[1] // n_bins, 1)
    return _edges(ordered, ranks)


@jit
def _edges(ordered: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    edges = np.empty((len(ordered), len(ranks)), np.float32)
    for column, values in enumerate(ordered):
        for index, rank in enumerate(ranks):
            # Of the two ends of a run of ties, the nearer.
            first = np.searchsorted(values, values[rank - 1])
            after = np.searchsorted(values, values[rank - 1], side="right")
            cut = first if first > 0 and (rank - first < after - rank or after == len(values)) else after
            if cut == len(values):
                edges[column, index] = 3e38
            else:
                edges[column, index] = values[cut - 1] + _BETWEEN * (values[cut] - values[cut - 1])
    return edges


@jit
def bins_of(scaled: np.ndarray, columns: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """(columns, n): how many of its column's edges each value has passed."""
    bins, values = np.zeros((len(columns), len(scaled)), np.uint8), np.empty(len(scaled), np.float32)
    for index, column in enumerate(columns):
        own = bins[index]
        for row in range(len(values)):
            values[row] = scaled[row, column]
        for edge in edges[index]:
            for row in range(len(values)):
                own[row] += np.uint8(values[row] > edge)
    return bins


@jit
def cross_counts(bins: np.ndarray, pairs: np.ndarray, n_bins: int) -> np.ndarray:
    """(pairs, n_bins, n_bins): the rows in each cell."""
    counts = np.zeros((len(pairs), n_bins, n_bins), np.float32)
    for index in range(len(pairs)):
        first, second, own = bins[pairs[index, 0]], bins[pairs[index, 1]], counts[index]
        for row in range(len(first)):
            own[first[row], second[row]] += 1
    return counts


@jit
def sum_tables(
    bins: np.ndarray, pairs: np.ndarray, tables: np.ndarray, units: np.ndarray, n_units: int
) -> np.ndarray:
    """(n_units, pairs, k): the sums of each row's entry in tables with shape (pairs, bins, bins, k)."""
    sums = np.zeros((len(pairs), n_units, tables.shape[3]))
    for index in range(len(pairs)):
        first, second, table, own = bins[pairs[index, 0]], bins[pairs[index, 1]], tables[index], sums[index]
        for row in range(len(units)):
            unit, i, j = np.uint64(units[row]), first[row], second[row]
            for k in range(tables.shape[3]):
                own[unit, k] += table[i, j, k]
    return sums.transpose(1, 0, 2).copy()
