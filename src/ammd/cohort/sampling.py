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

# The first cells get about 20 ms of arithmetic. benchmarks/speed/accuracy.py measures what that loses.
_MULTIPLICATIONS = 2e9
_FIRST_CELLS = 8000, 16_000  # at least and at most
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


def first_cells_evaluated(kernel: Kernel) -> int:
    """A cloud with no more cells than this is evaluated whole."""
    per_cell = np.count_nonzero(kernel.factors) + kernel.references.size
    return int(np.clip(_MULTIPLICATIONS // per_cell, *_FIRST_CELLS))


def outlying_distance(kernel: Kernel, pool: np.ndarray) -> float:
    """The squared distance to the nearest reference beyond which a cell is outlying."""
    return float(np.quantile(nearest_references(kernel, pool)[1], 1 - _OUTLYING_SHARE))


def estimator(
    kernel: Kernel, unit_sums: UnitSums, n_cells: int, n_matched: int, outlying: float | None
) -> EveryCell | StratifiedSample:
    """What takes a cloud's chunks, each with its cells' ranks in the random order.

    `outlying` comes from `outlying_distance`. Without it, every cell is evaluated.
    """
    if outlying is None or len(kernel.scales) > _MOST_COLUMNS or n_cells <= first_cells_evaluated(kernel):
        return EveryCell(kernel, unit_sums, n_matched)
    return StratifiedSample(kernel, unit_sums, n_matched, outlying)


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
    def __init__(self, kernel: Kernel, unit_sums: UnitSums, n_matched: int, outlying: float) -> None:
        self.kernel, self.unit_sums, self.n_matched, self.outlying = kernel, unit_sums, n_matched, outlying
        self.n_first, self.n_strata = first_cells_evaluated(kernel), len(kernel) + _OUTLYING_STRATA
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
    shape = sums.shape[1] // 2, sums.shape[2]
    firsts, seconds = sums.reshape(len(counts), 2, 2, -1).transpose(2, 0, 1, 3)
    matched = counts[:, 0] / np.maximum(evaluated[:, 0], 1) @ firsts[:, 0] / max(counts[:, 0].sum(), 1)

    sizes, taken = counts.sum(axis=1), np.maximum(evaluated.sum(axis=1), 1)
    n_cells, weights = sizes.sum(), sizes / taken
    firsts, seconds = firsts[:, 0] + firsts[:, 1], seconds[:, 0] + seconds[:, 1]
    means = weights @ firsts / n_cells
    of_cells = (weights @ seconds / n_cells - np.square(means)) / max(n_cells - 1, 1)
    # Each stratum adds its variance times its cells, times the cells that each evaluated one stands in for.
    inflation = sizes * (weights - 1) / np.maximum(taken - 1, 1) / n_cells**2
    of_sample = inflation @ seconds - inflation / taken @ np.square(firsts)
    noise = np.maximum(of_cells + of_sample, 0)
    return Estimate(means.reshape(shape), noise.reshape(shape), matched.reshape(shape))
