"""References at k-means centres, placed so that rare populations get their own."""

import numpy as np

from ammd.geometry.references import spread_out
from ammd.jit import jit

_TILE = 1024
_LEAST_CHANCE = 0.03
_POINTS_PER_CENTRE = 12


def covering_centres(points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """k-means on a thinned set, which keeps the points that a coarse k-means fits worst.

    Plain k-means spends its centres on the crowded places, and often has none left for a rare population.
    """
    coarse = k_means(points[: 25 * count], max(1, count // 4), rng, steps=2)
    misfits = np.square(points - coarse[nearest(points, coarse)]).sum(axis=1)
    ranks = np.searchsorted(np.sort(misfits), misfits) / len(points)
    chances = np.maximum(_LEAST_CHANCE + ranks**8, _POINTS_PER_CENTRE * count / len(points) - 0.1)
    return k_means(points[rng.random(len(points)) < chances], count, rng)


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


@jit
def _sums(points: np.ndarray, owners: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    sizes, sums = np.zeros(count), np.zeros((count, points.shape[1]))
    for row, owner in enumerate(owners):
        sizes[owner] += 1
        for column in range(points.shape[1]):
            sums[owner, column] += points[row, column]
    return sizes, sums
