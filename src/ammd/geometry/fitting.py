"""The anisotropic kernel of Cheng, Cloninger and Coifman, fitted to a pool. Every test and study uses this.

Each reference gets the covariance of its neighbours, so the kernel is long along the data and thin across
it. Each band then gets the width at which it holds a given share of the pool.
"""

from collections.abc import Sequence

import numpy as np

from ammd.geometry.covariances import local_covariances
from ammd.geometry.scaling import Scaler
from ammd.kernel.compiled import squared_distances
from ammd.kernel.definition import Band, Kernel


def fit_kernel(
    pool: np.ndarray,
    references: np.ndarray,
    scaler: Scaler,
    *,
    neighbours: float,
    reaches: Sequence[float] = (),
    shrinkage: float = 0.0,
) -> Kernel:
    """The kernel at `references`, which are in the pool's own units.

    `neighbours` is the share of the pool that shapes each covariance, and `shrinkage`, from 0 to 1, draws
    each toward the mean of them all. There is a band for each of `reaches`, or else the plain affinity.
    """
    covariances = local_covariances(
        scaler.transform(pool), scaler.transform(references), neighbours, shrinkage
    )
    kernel = Kernel.from_scaled(references, scaler.scales, covariances)
    return with_reaches(kernel, pool, reaches) if reaches else kernel


def with_reaches(kernel: Kernel, pool: np.ndarray, shares: Sequence[float]) -> Kernel:
    """The kernel with a band for each share: at every reference, it holds that share within one bandwidth."""
    return kernel.with_bands(*(Band(1 / reached) for reached in reach(kernel, pool, shares)))


def reach(kernel: Kernel, points: np.ndarray, shares: Sequence[float]) -> np.ndarray:
    """For each share and reference, the squared distance within which that share of the points lies.

    Points on the reference itself are left out, so a reach is positive even among duplicates.
    """
    distances = np.sort(squared_distances(kernel, points).T, axis=1)
    on_top = (distances <= 1e-4 * distances[:, [len(points) // 2]] + 1e-5).sum(axis=1)
    ranks = np.maximum(np.multiply(shares, len(points)).astype(int)[:, None], on_top)
    return np.maximum(distances[np.arange(len(kernel)), np.minimum(ranks, len(points) - 1)], 1e-3)
