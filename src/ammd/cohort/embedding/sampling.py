"""A cloud's mean affinities, from every cell or from a stratified sample of a large cloud.

The kernel costs about d^2 / 2 multiplications for each cell and reference, and finding a cell's nearest
reference on a shortlist far less. So every cell of a large cloud is counted at that reference, its stratum,
but the kernel is evaluated only at the first cells of the cloud's random order and the first few of each
stratum. Rare populations are thus evaluated whole. Weighting each stratum by its count makes the means
unbiased, whichever reference a cell is counted at, and the added variance is part of the reported noise.

Which of the first m cells are chosen depends on those cells alone. So the means over the matched cells are
those of a cloud that only ever had them, and permutation tests stay exact.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ammd.geometry.nearest import nearest_references
from ammd.jit import jit, readable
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
        return Estimate(*_weigh_strata(self.sums, np.arange(2), self.counts, self.counts))


class _Held(NamedTuple):
    """The cells that may be evaluated. The first cells have the slots of their ranks, and the rest follow."""

    cells: np.ndarray  # (slots, d)
    units: np.ndarray  # (slots,): twice the stratum, plus 1 if the cell is not matched; -1 for an empty slot
    missing: np.ndarray  # (strata,): the quota, less the first cells that have been met
    later_ranks: np.ndarray  # (strata, quota): each stratum's least ranks after the first, ascending
    later_slots: np.ndarray  # and the slots of those cells


class StratifiedSample:
    def __init__(self, kernel: Kernel, unit_sums: UnitSums, n_matched: int, sampling: Sampling) -> None:
        self.kernel, self.unit_sums, self.n_matched, self.sampling = kernel, unit_sums, n_matched, sampling
        n_strata, quota = len(kernel) + _OUTLYING_STRATA, sampling.n_first // _FIRST_CELLS_PER_QUOTA
        n_slots = sampling.n_first + n_strata * quota
        self.counts = np.zeros((n_strata, 2), np.int64)
        self.held = _Held(
            np.empty((n_slots, len(kernel.scales))),
            np.full(n_slots, -1),
            np.full(n_strata, quota),
            np.full((n_strata, quota), _UNFILLED),
            np.arange(sampling.n_first, n_slots).reshape(n_strata, quota),
        )

    def add(self, cells: np.ndarray, ranks: np.ndarray) -> None:
        nearest, squares = nearest_references(self.kernel, cells, self.sampling.outlying)
        units = _count_units(nearest, squares, self.sampling.outlying, ranks, self.n_matched, self.counts)
        _admit(self.held, readable(cells), ranks, units)

    def result(self) -> Estimate:
        """To be asked for once, after the last chunk."""
        cells, positions, evaluated = _chosen(self.held)
        units, evaluated = np.flatnonzero(evaluated), evaluated.reshape(-1, 2)
        sums = self.unit_sums(self.kernel, cells, positions, len(units), squares=True)
        return Estimate(*_weigh_strata(np.ascontiguousarray(sums), units, evaluated, self.counts))


@jit
def _count_units(
    nearest: np.ndarray,
    squares: np.ndarray,
    outlying: float,
    ranks: np.ndarray,
    n_matched: int,
    counts: np.ndarray,
) -> np.ndarray:
    """Each cell's unit, which is also added to `counts`."""
    units, n_references = np.empty(len(ranks), np.intp), len(counts) - _OUTLYING_STRATA
    for row, stratum in enumerate(nearest):
        if squares[row] > outlying:
            stratum = n_references + stratum % _OUTLYING_STRATA
        unmatched = np.intp(ranks[row] >= n_matched)
        units[row] = 2 * stratum + unmatched
        counts[stratum, unmatched] += 1
    return units


@jit
def _admit(held: _Held, cells: np.ndarray, ranks: np.ndarray, units: np.ndarray) -> None:
    """Hold the first cells, and of each stratum's later ones the earliest that it may still be missing."""
    slot_cells, slot_units, missing, later_ranks, later_slots = held
    n_first = len(slot_units) - later_slots.size
    for row, rank in enumerate(ranks):
        if rank < n_first:
            missing[units[row] // 2] -= 1
    for row, rank in enumerate(ranks):
        stratum, slot = units[row] // 2, rank
        if rank >= n_first:
            place = missing[stratum] - 1
            if place < 0 or rank > later_ranks[stratum, place]:
                continue
            slot = later_slots[stratum, place]
            while place > 0 and later_ranks[stratum, place - 1] > rank:
                later_ranks[stratum, place] = later_ranks[stratum, place - 1]
                later_slots[stratum, place] = later_slots[stratum, place - 1]
                place -= 1
            later_ranks[stratum, place], later_slots[stratum, place] = rank, slot
        slot_units[slot] = units[row]
        for column in range(cells.shape[1]):
            slot_cells[slot, column] = cells[row, column]


@jit
def _chosen(held: _Held) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The first cells, and the next in each stratum until it has its quota, moved up to the first slots.

    With them come each one's position among the units that occur, and each unit's number of cells.
    """
    cells, units, missing, _, later_slots = held
    for stratum, slots in enumerate(later_slots):
        for slot in slots[max(missing[stratum], 0) :]:
            units[slot] = -1
    evaluated, count = np.zeros(2 * len(missing), np.int64), 0
    for slot, unit in enumerate(units):
        if unit >= 0:
            for column in range(cells.shape[1] if count < slot else 0):
                cells[count, column] = cells[slot, column]
            units[count], count = unit, count + 1
            evaluated[unit] += 1
    return cells[:count], (np.cumsum(evaluated > 0) - 1)[units[:count]], evaluated


@jit
def _weigh_strata(
    sums: np.ndarray, units: np.ndarray, evaluated: np.ndarray, counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The fields of an `Estimate`. `evaluated` and `counts` have each stratum's matched and other cells.

    `sums` has a row for each of the ascending `units`: the bands summed over its evaluated cells, and then
    their squares.
    """
    rows, n_values = sums.reshape(len(sums), 2, -1), sums[0].size // 2
    n_cells, n_matched = counts.sum(), max(counts[:, 0].sum(), 1)
    means, matched, noise = np.zeros(n_values), np.zeros(n_values), np.zeros(n_values)
    squares, total = np.zeros(n_values), np.zeros(n_values)
    for row, unit in enumerate(units):
        stratum = unit // 2
        size, taken = counts[stratum].sum(), max(evaluated[stratum].sum(), 1)
        weight = size / taken / n_cells
        matched_weight = (unit % 2 == 0) * counts[stratum, 0] / max(evaluated[stratum, 0], 1) / n_matched
        # A stratum adds its variance times its cells, times the cells that each evaluated one stands in for.
        inflation = size * (size / taken - 1) / max(taken - 1, 1) / n_cells / n_cells
        for at in range(n_values):
            means[at] += weight * rows[row, 0, at]
            squares[at] += weight * rows[row, 1, at]
            matched[at] += matched_weight * rows[row, 0, at]
            noise[at] += inflation * rows[row, 1, at]
            total[at] += rows[row, 0, at]
        if row + 1 == len(units) or units[row + 1] // 2 != stratum:
            for at in range(n_values):
                noise[at] -= inflation / taken * total[at] ** 2
                total[at] = 0
    for at in range(n_values):
        noise[at] = max(noise[at] + (squares[at] - means[at] ** 2) / max(n_cells - 1, 1), 0)
    shape = -1, sums.shape[2]
    return means.reshape(shape), noise.reshape(shape), matched.reshape(shape)
