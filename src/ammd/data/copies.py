"""Rows that are copies of others. They are not independent draws, so a test counts each once."""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import combinations
from typing import NamedTuple

import numpy as np

from ammd.data.clouds import Cloud
from ammd.data.kinds import Kind
from ammd.jit import jit, readable

# A value that comes more often than this is a feature of the data, such as a default, and must be tested.
_MOST_COPIES = 10
_FEWEST_PAIRS = 8  # chance puts so many tied pairs all within samples less than once in 250 times
_FAR_MORE = 5
_CHANCE_OF_SHARING = 1e-4  # at most this often are independent samples said to share rows


class Without(Cloud):
    """A cloud without some of its rows."""

    def __init__(self, source: Cloud, dropped: np.ndarray) -> None:
        self.source, self.dropped, self.n_rows = source, np.sort(dropped), source.n_rows - len(dropped)
        self.name, self.columns, self.n_columns = source.name, source.columns, source.n_columns
        self.levels, self.may_have_gaps = source.levels, source.may_have_gaps

    def chunks(self) -> Iterator[np.ndarray]:
        start = 0
        for chunk in self.source.chunks():
            first, last = np.searchsorted(self.dropped, [start, start + len(chunk)])
            if last - first < len(chunk):
                yield np.delete(chunk, self.dropped[first:last] - start, axis=0)
            start += len(chunk)

    def take(self, rows: np.ndarray) -> np.ndarray:
        kept_before = self.dropped - np.arange(len(self.dropped))
        return self.source.take(rows + np.searchsorted(kept_before, rows, side="right"))


def row_hashes(rows: np.ndarray) -> np.ndarray:
    """A 64-bit number for each row, equal where the rows are."""
    return _hash_rows(readable(rows), _multipliers(rows.shape[1]))


@lru_cache(maxsize=16)
def _multipliers(count: int) -> np.ndarray:
    return np.random.default_rng(0).integers(1 << 64, size=count, dtype=np.uint64) | np.uint64(1)


@jit
def _hash_rows(rows: np.ndarray, multipliers: np.ndarray) -> np.ndarray:
    hashes = np.empty(len(rows), np.uint64)
    for row in range(len(rows)):
        total = np.uint64(0)
        for column in range(len(multipliers)):
            bits = np.float64(rows[row, column]).view(np.uint64)
            bits = np.uint64(0) if bits == np.uint64(1 << 63) else bits  # -0 is 0
            total += (bits ^ (bits >> np.uint64(31))) * multipliers[column]
        hashes[row] = total
    return hashes


class Ties(NamedTuple):
    """The rows that come more than once, in random parts of several samples."""

    counts: np.ndarray  # (samples, distinct rows)
    lengths: np.ndarray  # of the parts
    sizes: np.ndarray  # of the samples

    @classmethod
    def of(cls, parts: Sequence[np.ndarray], sizes: Sequence[int]) -> "Ties":
        lengths = np.array([len(rows) for rows in parts])
        hashes = row_hashes(np.concatenate(parts))
        ordered = np.sort(hashes)
        tied = np.unique(ordered[1:][ordered[1:] == ordered[:-1]])
        counts = np.zeros((len(parts), len(tied)), int)
        for row, own in zip(counts, np.split(hashes, lengths.cumsum()[:-1]), strict=True):
            own.sort()
            row[:] = np.searchsorted(own, tied, side="right") - np.searchsorted(own, tied)
        return cls(counts, lengths, np.array(sizes))


class Shared(NamedTuple):
    """Rows of one sample that are also in another."""

    sample: int
    source: int
    share: float
    counted: bool  # if not, it is estimated from a part of the rows


def shared_rows(ties: Ties) -> list[Shared]:
    """The pairs of samples whose rows tie far more often between them than within, as copies do."""
    counts, lengths, sizes = ties
    found = []
    for i, j in combinations(np.flatnonzero(counts.any(axis=1)).tolist(), 2):
        twice = counts[i] + counts[j] == 2
        total, between = int(twice.sum()), int((counts[i, twice] == 1).sum())
        usual = 2 * lengths[i] * lengths[j] / (lengths[i] + lengths[j]) / (lengths[i] + lengths[j] - 1)
        if between <= usual * total:
            continue
        # Chernoff's bound on a binomial tail.
        surprise = between * math.log(between / total / usual)
        if between < total:
            surprise += (total - between) * math.log((1 - between / total) / (1 - usual))
        if surprise > math.log(math.comb(len(sizes), 2) / _CHANCE_OF_SHARING):
            sample, source = (j, i) if sizes[j] <= sizes[i] else (i, j)
            # A row that the source's part holds once stands for those that were not drawn.
            weights = np.where(counts[source] == 1, sizes[source] / lengths[source], counts[source] > 0)
            share = min(1.0, float(weights @ counts[sample] / lengths[sample]))
            found.append(Shared(sample, source, share, bool((lengths == sizes)[[i, j]].all())))
    return found


def have_copies(ties: Ties, parts: Sequence[np.ndarray], kinds: Sequence[Kind]) -> bool:
    """Whether rows tie within a sample far more often than they do between samples, or could by chance.

    Independent rows never do the first. The second tells copies from a sample that is merely coarser than
    the others, which is a real difference.
    """
    counts, lengths, sizes = ties
    counts = counts[:, (np.maximum(_MOST_COPIES * lengths / sizes, 2) >= counts.T).all(axis=1)]
    if np.count_nonzero(counts > 1) < _FEWEST_PAIRS:
        return False
    within = (counts * (counts - 1)).sum(axis=1) / 2
    between = (np.square(counts.sum(axis=0)).sum() - np.square(counts).sum()) / 2
    share_between = 1 - np.square(lengths / lengths.sum()).sum()  # of all pairs of rows
    if _FAR_MORE * between >= (within.sum() + between) * share_between:
        return False
    return any(pairs > 2 * _chance_pairs(rows, kinds) for pairs, rows in zip(within, parts, strict=True))


def _chance_pairs(rows: np.ndarray, kinds: Sequence[Kind]) -> float:
    """About how many pairs of rows would tie, were they spread over the grid that their columns allow."""
    pairs = len(rows) * (len(rows) - 1) / 2
    for column, kind in zip(rows.T, kinds, strict=True):
        known = column[~np.isnan(column)]
        distinct, counts = np.unique(known, return_counts=True)
        if kind is Kind.NUMBER and len(distinct) > 1 and counts.max() <= _MOST_COPIES:
            pairs /= 1 + 2 * np.ptp(np.quantile(known, [0.25, 0.75])) / np.diff(distinct).min()
        else:
            pairs *= (np.square(counts).sum() + (len(column) - len(known)) ** 2) / len(column) ** 2
    return max(pairs, 1)


def without_copies(cloud: Cloud) -> Cloud:
    """The cloud with only the first of each row that comes a few times."""
    hashes = np.concatenate([row_hashes(chunk) for chunk in cloud.chunks()])
    _, firsts, values, counts = np.unique(hashes, return_index=True, return_inverse=True, return_counts=True)
    is_copy = counts[values] <= _MOST_COPIES
    is_copy[firsts] = False
    return Without(cloud, np.flatnonzero(is_copy)) if is_copy.any() else cloud
