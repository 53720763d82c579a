"""The statistics that ours is measured against: the Gaussian MMD and Kolmogorov-Smirnov."""

from collections.abc import Sequence
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from ammd.data.clouds import Cloud, as_clouds
from ammd.data.pool import uniform_rows
from ammd.errors import InputError
from ammd.geometry.references import euclidean_squares
from ammd.geometry.scaling import Scaler
from ammd.jit import jit
from ammd.kernel.compiled import unit_sums
from ammd.kernel.definition import Kernel
from ammd.rows.blocks import Blocks, check_sizes
from ammd.rows.settings import Settings
from ammd.stats.permutation import Statistic

_TILE = 512
_PROJECTIONS = 20


def mmd(X: ArrayLike, Y: ArrayLike, *, bandwidth: float) -> float:
    """The exact, unbiased squared MMD under the kernel `exp(-|x - y|^2 / bandwidth^2)`.

    Being unbiased, it is often a little below 0 when the samples do not differ. Time is quadratic in the
    rows, and no matrix of all pairs is held.

    Examples
    --------
    >>> round(mmd([0.0, 1.0], [5.0, 6.0], bandwidth=1.0), 4)
    0.7358
    """
    clouds = as_clouds({"X": X, "Y": Y})
    check_sizes(clouds)
    sizes = np.array([cloud.n_rows for cloud in clouds])
    table = _pair_sums(_all_rows(clouds), np.repeat([0, 1], sizes), 2, bandwidth)
    return float(_unbiased_square(table, np.array([[1.0, 0.0]]), sizes)[0])


def statistic(
    clouds: Sequence[Cloud], blocks: Blocks, settings: Settings, rng: np.random.Generator
) -> tuple[Statistic, str]:
    """The statistic of a batch of orders, and in words what it compares."""
    if settings.method == "ks":
        return _ks_statistic(clouds, blocks, rng), "the distribution functions"
    bandwidth = _median_distance(clouds, rng) if settings.bandwidth is None else settings.bandwidth
    return _gaussian_statistic(clouds, blocks, bandwidth), f"a bandwidth of {bandwidth:.4g}"


def _median_distance(clouds: Sequence[Cloud], rng: np.random.Generator) -> float:
    """The usual bandwidth: the median distance between distinct pooled rows."""
    pool = uniform_rows(clouds, 1000, rng)
    pool = np.unique(pool - np.median(pool, axis=0), axis=0)
    squares = euclidean_squares(pool, pool)[np.triu_indices(len(pool), 1)]
    return float(np.sqrt(np.median(squares))) if squares.any() else 1.0


def _gaussian_statistic(clouds: Sequence[Cloud], blocks: Blocks, bandwidth: float) -> Statistic:
    table = _pair_sums(_all_rows(clouds), blocks.of_all_rows(), len(blocks.labels), bandwidth)
    return lambda orders: _unbiased_square(table, 1.0 - blocks.labels[orders], blocks.rows)


def _ks_statistic(clouds: Sequence[Cloud], blocks: Blocks, rng: np.random.Generator) -> Statistic:
    """The largest gap between the distribution functions; with several columns, summed over projections."""
    lines, members = _all_rows(clouds), blocks.of_all_rows().astype(np.int16)
    if lines.shape[1] > 1:
        scaler = Scaler.fit(lines)
        varying = scaler.transform(lines)[:, scaler.scales > 0].astype(np.float64)
        # Not a matrix product, whose rounding could part equal rows.
        lines = np.einsum("nd,dp->np", varying, rng.standard_normal((varying.shape[1], _PROJECTIONS)))
    walks = []
    for line in lines.T:
        order = np.argsort(line)
        walks.append((members[order], np.append(np.diff(line[order]) > 0, True)))
    n, m = blocks.rows.astype(float)
    steps = np.array([m, -n])[blocks.labels]  # whole numbers, so that ties are exact

    def largest_gap(orders: np.ndarray) -> np.ndarray:
        by_unit = np.ascontiguousarray(steps[orders].T)
        return np.sum([_largest_gaps(by_unit, *walk) for walk in walks], axis=0) / (n * m)

    return largest_gap


def _all_rows(clouds: Sequence[Cloud]) -> np.ndarray:
    return np.concatenate([chunk for cloud in clouds for chunk in cloud.chunks()], dtype=np.float64)


def _pair_sums(points: np.ndarray, units: np.ndarray, n_units: int, bandwidth: float) -> np.ndarray:
    """The kernel summed over the pairs of different rows, for each pair of units."""
    if not isinstance(bandwidth, Real) or not 0 < bandwidth < np.inf:
        raise InputError(f"bandwidth must be a positive number, not {bandwidth!r}.")
    table, scales = np.zeros((n_units, n_units)), np.full(points.shape[1], 1 / bandwidth)
    for start in range(0, len(points), _TILE):
        stop = start + _TILE
        kernel = Kernel.spherical(points[start:stop], scales)
        # A pair with a later row stands for its mirror image too.
        sums = unit_sums(kernel, points[start:stop], units[start:stop], n_units, double=True)
        if stop < len(points):
            sums += 2 * unit_sums(kernel, points[stop:], units[stop:], n_units, double=True)
        np.add.at(table, units[start:stop], sums[:, 0].T)
    return (table + table.T) / 2 - np.diag(np.bincount(units, minlength=n_units))


def _unbiased_square(table: np.ndarray, in_x: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    (n, m), from_x = sizes.astype(float), in_x @ table
    within_x, across = np.vecdot(from_x, in_x), np.vecdot(from_x, 1 - in_x)
    within_y = np.vecdot(table.sum(axis=0) - from_x, 1 - in_x)
    return within_x / (n * (n - 1)) + within_y / (m * (m - 1)) - 2 * across / (n * m)


@jit
def _largest_gaps(steps: np.ndarray, members: np.ndarray, ends_tie: np.ndarray) -> np.ndarray:
    gaps, largest = np.zeros(steps.shape[1]), np.zeros(steps.shape[1])
    for row in range(len(members)):
        for labelling in range(len(gaps)):
            gaps[labelling] += steps[members[row], labelling]
        if ends_tie[row]:
            for labelling in range(len(gaps)):
                largest[labelling] = max(largest[labelling], abs(gaps[labelling]))
    return largest
