"""References at k-means centres, each with the covariance of the points that are nearest to it."""

import numpy as np

from ammd.geometry.covariances import MAX_FULL_COLUMNS, local_kernel, regularised
from ammd.geometry.pool import Pool
from ammd.geometry.references import spread_out
from ammd.jit import jit
from ammd.kernel.definition import Kernel

_TILE = 1024
_WIDE_POOL = 4000


def k_means(points: np.ndarray, count: int, rng: np.random.Generator, steps: int = 6) -> np.ndarray:
    """Up to `count` centres: a k-means++ sample, moved by a few of Lloyd's steps."""
    centres = points[spread_out(points, count, rng)]
    for _ in range(steps):
        sizes, sums = _sums(points, nearest(points, centres), len(centres))
        centres = (sums[sizes > 0] / sizes[sizes > 0, None]).astype(points.dtype)
    return centres


def nearest(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """The position of each point's nearest centre."""
    halves, out = np.square(centres).sum(axis=1) / 2, np.empty(len(points), np.intp)
    for start in range(0, len(points), _TILE):
        closeness = points[start : start + _TILE] @ centres.T
        closeness -= halves
        out[start : start + _TILE] = closeness.argmax(axis=1)
    return out


def territory_kernel(pool: Pool, references: np.ndarray, *, prior: float) -> Kernel:
    """The kernel whose covariances are those of each reference's territory: the points nearest to it.

    Each is drawn toward the pooled covariance, which counts as `prior` points for each column.
    """
    points, width = pool.scaled, references.shape[1]
    if width > MAX_FULL_COLUMNS:
        part = Pool(pool.points[:_WIDE_POOL], pool.centre, pool.scales)
        return local_kernel(part, references, 1 / len(references), shrinkage=0.7)
    sizes, scatters = _scatters(points, nearest(points, references), references)
    pooled = regularised(scatters.sum(axis=0, keepdims=True) / len(points), len(points))
    weight = prior * max(1, np.count_nonzero(pool.scales))
    covariances = (scatters + weight * pooled) / (sizes + weight)[:, None, None]
    return Kernel.from_scaled(pool.restore(references), pool.scales, covariances)


@jit
def _sums(points: np.ndarray, owners: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    sizes, sums = np.zeros(count), np.zeros((count, points.shape[1]))
    for row, owner in enumerate(owners):
        sizes[owner] += 1
        for column in range(points.shape[1]):
            sums[owner, column] += points[row, column]
    return sizes, sums


@jit
def _scatters(points: np.ndarray, owners: np.ndarray, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    count, width = centres.shape
    sizes, scatters, offset = np.zeros(count), np.zeros((count, width, width)), np.empty(width)
    for row, owner in enumerate(owners):
        sizes[owner] += 1
        for i in range(width):
            offset[i] = points[row, i] - centres[owner, i]
        for i in range(width):
            for j in range(width):
                scatters[owner, i, j] += offset[i] * offset[j]
    return sizes, scatters
