"""A cloud's mean affinities, from every cell or from a stratified sample of a large cloud.

The kernel costs about d^2 / 2 multiplications for each cell and reference, and finding a cell's nearest
reference only d. So every cell of a large cloud is counted at its nearest reference, its stratum, but the
kernel is evaluated only at the first cells of the cloud's random order and the first few of each stratum.
Rare populations are thus evaluated whole. Weighting each stratum by its count makes the means unbiased, and
the added variance is part of the reported noise.

Which of the first m cells are chosen depends on those cells alone. So the means over the matched cells are
those of a cloud that only ever had them, and permutation tests stay exact.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ammd.jit import jit
from ammd.kernel.compiled import nearest_references
from ammd.kernel.definition import Kernel
from ammd.kernel.devices import UnitSums

# A cohort's first cells get about half a second of arithmetic: more samples need less precision in each.
# benchmarks/speed/accuracy.py measures what that loses.
_MULTIPLICATIONS = 3e10
_MULTIPLICATIONS_PER_BAND = 50  # for each reference: what its exponential costs
_FIRST_CELLS = 4000, 16_000  # of one cloud, at least and at most
_FIRST_CELLS_PER_QUOTA = 200
# Cells far from every reference have strata apart. They are few, but weigh much at the rare references.
_OUTLYING_SHARE = 0.01
_OUTLYING_STRATA = 32
_MOST_COLUMNS = 200  # wider cells would take much memory to hold, and their kernel is of low rank already
_UNFILLED = np.iinfo(np.int64).max


class Estimate(NamedTuple):
    """One cloud's mean affinities, each with shape (bands, R)."""

    means: np.ndarray
    noise: np.ndarray  # their variances, from the sampling of cells
    matched_means: np.ndarray


class Sampling(NamedTuple):
    """How a large cloud is sampled."""

    n_first: int  # a cloud with no more cells is evaluated whole
    outlying: float  # the squared distance to the nearest reference beyond which a cell is outlying

    @classmethod
    def fit(cls, kernel: Kernel, pool: np.ndarray, n_clouds: int) -> Sampling:
        per_cell = np.count_nonzero(kernel.factors) + kernel.references.size
        per_cell += _MULTIPLICATIONS_PER_BAND * len(kernel.bands) * len(kernel)
        return cls(
            int(np.clip(_MULTIPLICATIONS // (n_clouds * per_cell), *_FIRST_CELLS)),
            float(np.quantile(nearest_references(kernel, pool)[1], 1 - _OUTLYING_SHARE)),
        )

    @classmethod
    def checked(cls, n_first: int, outlying: float) -> Sampling:
        if not _FIRST_CELLS_PER_QUOTA <= n_first <= 1_000_000:
            raise ValueError(f"it samples {n_first} cells")
        return cls(int(n_first), float(outlying))


def estimator(
    kernel: Kernel, unit_sums: UnitSums, n_cells: int, n_matched: int, sampling: Sampling | None
) -> EveryCell | StratifiedSample:
    """What takes a cloud's chunks, each with its cells' ranks in the random order."""
    if sampling is None or len(kernel.scales) > _MOST_COLUMNS or n_cells <= sampling.n_first:
        return EveryCell(kernel, unit_sums, n_matched)
    return StratifiedSample(kernel, unit_sums, n_matched, sampling)


class EveryCell:
    def __init__(self, kernel: Kernel, unit_sums: UnitSums, n_matched: int) -> None:
        self.kernel, self.unit_sums, self.n_matched = kernel, unit_sums, n_matched
        self.counts = np.zeros((1, 2), np.int64)
        self.sums = np.zeros((2, 2 * len(kernel.bands), len(kernel)))

    def add(self, cells: np.ndarray, ranks: np.ndarray) -> None:
        units = (ranks >= self.n_matched).astype(np.intp)
        self.counts += np.bincount(units, minlength=2)
        self.sums += self.unit_sums(self.kernel, cells, units, 2, squares=True)

    def result(self) -> Estimate:
        return _weigh_strata(self.sums, self.counts, self.counts)


class StratifiedSample:
    def __init__(self, kernel: Kernel, unit_sums: UnitSums, n_matched: int, sampling: Sampling) -> None:
        self.kernel, self.unit_sums, self.n_matched = kernel, unit_sums, n_matched
        (self.n_first, self.outlying), self.n_strata = sampling, len(kernel) + _OUTLYING_STRATA
        self.quota = self.n_first // _FIRST_CELLS_PER_QUOTA
        # The first cells have the slots of their ranks. A reservoir for each stratum's later cells follows.
        n_slots = self.n_first + self.n_strata * self.quota
        self.cells = np.empty((n_slots, len(kernel.scales)))
        self.ranks, self.strata = np.full(n_slots, _UNFILLED), np.zeros(n_slots, np.intp)
        self.counts = np.zeros((self.n_strata, 2), np.int64)

    def add(self, cells: np.ndarray, ranks: np.ndarray) -> None:
        strata, squares = nearest_references(self.kernel, cells)
        far = np.flatnonzero(squares > self.outlying)
        strata[far] = len(self.kernel) + strata[far] % _OUTLYING_STRATA
        units = 2 * strata + (ranks >= self.n_matched)
        self.counts += np.bincount(units, minlength=self.counts.size).reshape(-1, 2)
        rows, slots = _admit(ranks, strata, self.ranks, self.n_first, self.quota)
        self.cells[slots], self.strata[slots] = cells.take(rows, axis=0), strata[rows]

    def result(self) -> Estimate:
        chosen = self._chosen()
        units = 2 * self.strata[chosen] + (self.ranks[chosen] >= self.n_matched)
        sums = self.unit_sums(
            self.kernel, self.cells.take(chosen, axis=0), units, self.counts.size, squares=True
        )
        return _weigh_strata(sums, np.bincount(units, minlength=self.counts.size).reshape(-1, 2), self.counts)

    def _chosen(self) -> np.ndarray:
        """The slots of the first cells, and of the next in each stratum until it has its quota."""
        missing = self.quota - np.bincount(self.strata[: self.n_first], minlength=self.n_strata)
        by_rank = np.argsort(self.ranks[self.n_first :].reshape(-1, self.quota), axis=1)
        slots = self.n_first + self.quota * np.arange(self.n_strata)[:, None] + by_rank
        later = slots[np.arange(self.quota) < missing[:, None]]
        return np.append(np.arange(self.n_first), later[self.ranks[later] < _UNFILLED])


@jit
def _admit(
    ranks: np.ndarray, strata: np.ndarray, held: np.ndarray, n_first: int, quota: int
) -> tuple[np.ndarray, np.ndarray]:
    """Update the ranks `held` in the slots. Returns the rows that now hold a slot, and those slots."""
    reservoirs = held[n_first:].reshape(-1, quota)
    last = np.array([reservoir.argmax() for reservoir in reservoirs])
    holders = np.full(len(held), -1)
    for row, rank in enumerate(ranks):
        stratum = strata[row]
        if rank < n_first:
            held[rank], holders[rank] = rank, row
        elif rank < reservoirs[stratum, last[stratum]]:
            slot = n_first + stratum * quota + last[stratum]
            held[slot], holders[slot] = rank, row
            last[stratum] = reservoirs[stratum].argmax()
    slots = np.flatnonzero(holders >= 0)
    return holders[slots], slots


def _weigh_strata(sums: np.ndarray, evaluated: np.ndarray, counts: np.ndarray) -> Estimate:
    """`evaluated` and `counts` have each stratum's matched and other cells, with shape (strata, 2).

    `sums` has a row for each of these entries: the bands summed over the evaluated cells, then their squares.
    """
    n_bands, sizes = sums.shape[1] // 2, counts.sum(axis=1)
    n_cells, taken = sizes.sum(), np.maximum(evaluated.sum(axis=1), 1)
    matched_weights = counts / np.maximum(evaluated, 1) * [1, 0] / max(counts[:, 0].sum(), 1)
    # Each stratum adds its variance times its cells, times the cells that each evaluated one stands in for.
    inflation = sizes * (sizes / taken - 1) / np.maximum(taken - 1, 1) / n_cells**2
    weights = np.array([(sizes / taken / n_cells).repeat(2), matched_weights.ravel(), inflation.repeat(2)])
    whole, matched, inflated = np.tensordot(weights, sums, 1)
    means, totals = whole[:n_bands], sums[::2, :n_bands] + sums[1::2, :n_bands]
    of_cells = (whole[n_bands:] - np.square(means)) / max(n_cells - 1, 1)
    of_sample = inflated[n_bands:] - np.tensordot(inflation / taken, np.square(totals, out=totals), 1)
    return Estimate(means, np.maximum(of_cells + of_sample, 0), matched[:n_bands])
