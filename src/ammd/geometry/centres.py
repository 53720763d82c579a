"""References at k-means centres, placed so that rare populations get their own."""

import numpy as np

from ammd.geometry.references import spread_out
from ammd.jit import jit

_TILE = 1024
_EVEN_SHARE = 0.33
_POINTS_PER_CENTRE = 12


def covering_centres(points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Up to `count` centres: some that hold about equally many points, and the rest where those fit worst.

    Plain k-means has too few centres both for a rare population and for a change within a crowded one.
    The points must be in random order.
    """
    n_even = max(1, int(_EVEN_SHARE * count))
    even = _settle(points[: 50 * n_even], np.unique(points[:n_even], axis=0), steps=3)
    misfits = np.square(points - even[nearest(points, even)]).sum(axis=1)
    ranks = np.searchsorted(np.sort(misfits), misfits) / len(points)
    chances = np.maximum(ranks**8, _POINTS_PER_CENTRE * (count - len(even)) / len(points) - 0.1)
    kept = (rng.random(len(points)) < chances) & (misfits > 0)
    return np.vstack([even, k_means(points[kept], count - len(even), rng)]) if kept.any() else even


def k_means(points: np.ndarray, count: int, rng: np.random.Generator, steps: int = 6) -> np.ndarray:
    """Up to `count` centres: a k-means++ sample, moved by a few of Lloyd's steps."""
    return _settle(points, points[spread_out(points, count, rng)], steps)


def _settle(points: np.ndarray, centres: np.ndarray, steps: int) -> np.ndarray:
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


@jit
def _sums(points: np.ndarray, owners: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    sizes, sums = np.zeros(count), np.zeros((count, points.shape[1]))
    for row, owner in enumerate(owners):
        sizes[owner] += 1
        for column in range(points.shape[1]):
            sums[owner, column] += points[row, column]
    return sizes, sums
