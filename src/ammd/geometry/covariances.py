"""Local covariances from each reference's neighbours."""

import numpy as np

from ammd.geometry.references import euclidean_squares
from ammd.jit import jit
from ammd.kernel.definition import LowRankCovariances

MAX_FULL_COLUMNS = 50  # wider data gets low-rank covariances, whose cost is linear in the columns
RANK = 4
_WIDE_NEIGHBOURS = 48
_FLOOR = 1e-6  # of a scaled column's variance: the thinnest that a covariance can be


def local_covariances(
    points: np.ndarray, references: np.ndarray, share: float, shrinkage: float = 0.0
) -> np.ndarray | LowRankCovariances:
    """The covariance of the nearest `share` of the scaled points around each scaled reference.

    `shrinkage`, from 0 to 1, draws each covariance toward the mean of them all.
    """
    size = min(len(points), max(8, round(share * len(points))))
    squares = euclidean_squares(references, points)
    edges = np.partition(squares, size - 1, axis=1)[:, size - 1, None]
    # Weights fade to 0 at the edge, so that neither ties nor rounding can change the neighbours abruptly.
    weights = np.clip(4 - 4 * squares / (1.001 * edges + _FLOOR), 0, 1)
    weights /= weights.sum(axis=1, keepdims=True)
    if points.shape[1] > MAX_FULL_COLUMNS:
        return _low_rank(points, weights, shrinkage)
    covariances = weighted_moments(points, weights)[1]
    covariances += shrinkage * (covariances.mean(axis=0) - covariances)
    return regularised(covariances, size)


def weighted_moments(points: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and covariance of the points under each row of weights. Rows sum to 1."""
    points, weights = (np.ascontiguousarray(array, dtype=np.float64) for array in (points, weights))
    means = weights @ points
    covariances = np.zeros((len(weights), points.shape[1], points.shape[1]))
    _add_scatter(points, weights, means, covariances)
    return means, covariances


@jit
def _add_scatter(points: np.ndarray, weights: np.ndarray, means: np.ndarray, out: np.ndarray) -> None:
    # Neighbours are gathered by column, so that the long loop is the one that is vectorised.
    size, width = points.shape
    used, offsets = np.empty(size, np.intp), np.empty((width, size))
    for index in range(len(weights)):
        count = 0
        for row in range(size):
            used[count] = row
            count += weights[index, row] > 0
        for n in range(count):
            root = np.sqrt(weights[index, used[n]])
            for i in range(width):
                offsets[i, n] = root * (points[used[n], i] - means[index, i])
        for i in range(width):
            for j in range(i + 1):
                total = 0.0
                for n in range(count):
                    total += offsets[i, n] * offsets[j, n]
                out[index, i, j] = out[index, j, i] = total


def regularised(covariances: np.ndarray, size: float | np.ndarray) -> np.ndarray:
    """Covariances made invertible: the fewer points to a column, the nearer to isotropic."""
    variances = np.einsum("rii->ri", covariances)
    # Columns that are constant everywhere must change nothing, so they are not counted.
    width = max(1, int(variances.any(axis=0).sum()))
    ridge = np.minimum(1, width / size) ** 2 * variances.sum(axis=1) / width + _FLOOR
    return covariances + ridge[:, None, None] * np.eye(variances.shape[1])


def _low_rank(points: np.ndarray, weights: np.ndarray, shrinkage: float) -> LowRankCovariances:
    width = max(1, int(points.any(axis=0).sum()))
    directions, noise = np.zeros((len(weights), RANK, points.shape[1])), np.empty(len(weights))
    for index, row in enumerate(weights):
        # The pool is in random order, so the first neighbours are a fair sample of them all.
        offsets = points[np.flatnonzero(row)[:_WIDE_NEIGHBOURS]].astype(np.float64)
        offsets = (offsets - offsets.mean(axis=0)) / np.sqrt(len(offsets))
        variances, vectors = np.linalg.eigh(offsets @ offsets.T)
        rank = min(RANK, len(offsets) // 4)
        directions[index, :rank] = vectors[:, len(offsets) - rank :].T @ offsets
        noise[index] = max(variances[: len(offsets) - rank].sum(), 0) / width
    noise += max(shrinkage, 0.01) * (noise.mean() - noise) + _FLOOR
    return LowRankCovariances(directions * np.sqrt(1 - shrinkage), noise)
