"""Choosing reference points among scaled, pooled points."""

import numpy as np

from ammd.jit import jit


def spread_out(points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """The rows of up to `count` distinct points, by k-means++ sampling. Any prefix is such a sample too."""
    return _seed(np.ascontiguousarray(points.T, dtype=np.float32), rng.random(min(count, len(points))))


@jit
def _seed(columns: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
    size = columns.shape[1]
    chosen = np.empty(len(uniforms), np.intp)
    nearest, latest = np.full(size, 3e38, np.float32), np.empty(size, np.float32)
    row = int(uniforms[0] * size)
    for index in range(len(uniforms)):
        chosen[index] = row
        if index + 1 == len(uniforms):
            break
        for i in range(size):
            latest[i] = 0
        for column in range(len(columns)):
            centre = columns[column, row]
            for i in range(size):
                latest[i] += (columns[column, i] - centre) * (columns[column, i] - centre)
        total = 0.0
        for i in range(size):
            nearest[i] = min(nearest[i], latest[i])
            total += nearest[i]
        if total == 0:
            return chosen[: index + 1]
        remaining = uniforms[index + 1] * total
        for i in range(size):
            if nearest[i] > 0:
                row, remaining = i, remaining - nearest[i]
                if remaining < 0:
                    break
    return chosen


def euclidean_squares(centres: np.ndarray, points: np.ndarray, dtype: type = np.float64) -> np.ndarray:
    """Squared distances, with shape (centres, points)."""
    centres, points = centres.astype(dtype), points.astype(dtype)
    left = np.column_stack([-2 * centres, np.vecdot(centres, centres), np.ones(len(centres), dtype)])
    right = np.column_stack([points, np.ones(len(points), dtype), np.vecdot(points, points)])
    squares = left @ right.T
    return np.maximum(squares, 0, out=squares)
