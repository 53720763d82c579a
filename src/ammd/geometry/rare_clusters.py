"""Small, tight groups of pooled points that stand out from the density around them.

A group can stand out in two ways. It may be far denser than the points around it, or it may be parted from
them by an empty shell. The second also holds beside long, thin clusters, which are no smooth background.
"""

from typing import NamedTuple

import numpy as np

from ammd.geometry.references import euclidean_squares
from ammd.parallel import thread_map

_SIZES = np.array([5, 7, 10, 14, 20, 28])
_MOST_SHARE = 0.06  # of the pool; a larger cluster is one of the data's ordinary ones
_FEWEST_CANDIDATES = 512
_BATCH = 128
_MOST_CLUSTERS = 6
_LEAST_PROMINENCE = 8.0
_MOST_DIMENSION = 1.3  # times that which is usual in the pool at the same scale
_PRIOR_SHELLS = 8  # the weight of the pool's usual dimension, beside a point's own neighbours
_SHELL_HANDICAP = 2.0  # so that chance gives a shell about as much prominence as it gives a density


class RareCluster(NamedTuple):
    row: int  # a pooled point inside it
    centre: np.ndarray
    edge: float  # the squared distance at which it ends
    share: float  # of the pool
    prominence: float  # about -log of the chance of so tight a group in a smooth density


def find_rare_clusters(points: np.ndarray, steps: np.ndarray) -> list[RareCluster]:
    """The most prominent clusters that do not overlap. `steps` are the gaps between discrete values."""
    sizes = _SIZES[len(points) > 12 * _SIZES]
    if len(sizes) == 0:
        return []
    # A cluster has several points, so a part of the pool is enough to hit one of them.
    candidates = points[: max(_FEWEST_CANDIDATES, len(points) // 4)]
    batches = np.split(candidates, range(_BATCH, len(candidates), _BATCH))
    radii = np.concatenate(thread_map(lambda batch: _log_radii(batch, points, 9 * sizes[-1], steps), batches))
    largest = max(int(_MOST_SHARE * len(points)), 2 * sizes[0])
    counts = np.arange(sizes[0], min(largest, sizes[-1]) + 1)
    table = np.hstack([_densities(radii, sizes, largest, points.shape[1]), _shells(radii, counts)])
    sizes, prominences, clusters = np.append(sizes, counts), table.max(axis=1), list[RareCluster]()
    while len(clusters) < _MOST_CLUSTERS and prominences.max() > _LEAST_PROMINENCE:
        row = int(prominences.argmax())
        size = sizes[table[row].argmax()]
        squares = np.square(points - points[row]).sum(axis=1)
        centre = points[squares <= np.partition(squares, size - 1)[size - 1]].mean(axis=0)
        squares = np.square(points - centre).sum(axis=1)
        edge, count = _widest_gap(np.sort(squares)[: 2 * size + 1], size)
        clusters.append(RareCluster(row, centre, edge, count / len(points), float(prominences[row])))
        prominences[row] = prominences[squares[: len(candidates)] <= 2 * edge] = 0
    return clusters


def _log_radii(centres: np.ndarray, points: np.ndarray, count: int, steps: np.ndarray) -> np.ndarray:
    """(centres, count): of the balls that hold 1, 2, 3 and more points. Each centre is its own first."""
    squares = euclidean_squares(centres, points, np.float32)
    squares.partition(count - 1, axis=1)
    # Ties are no sign of a cluster, so discrete values count as spread over their steps.
    return np.log(np.sort(squares[:, :count], axis=1) + np.float32(steps @ steps / 4 + 1e-5)) / 2


def _densities(radii: np.ndarray, sizes: np.ndarray, largest: int, width: int) -> np.ndarray:
    """Prominences for each centre and size, from the balls that hold 1, 3 and 9 times that many points."""
    inner, middle, outer = (radii[:, times * sizes - 1].astype(np.float64) for times in (1, 3, 9))
    dimension = np.minimum(np.log(3) / np.maximum(outer - middle, 1e-6), width)
    # Far from a thin cluster the others come into view all at once, which looks like many dimensions.
    usual = np.log(3) / np.maximum(np.median(middle - inner, axis=0), 1e-6)
    dimension = np.minimum(dimension, _MOST_DIMENSION * usual)
    # If the middle ball is wide only because it leaves an ordinary cluster, that leap must not count.
    for index in np.flatnonzero(3 * sizes > largest):
        middle[:, index] -= np.diff(radii[:, largest - 1 : 3 * sizes[index]], axis=1).max(axis=1)
    # The inner ball has a third of the middle one's points in this share of its volume: a binomial tail.
    volume = np.clip(np.exp(dimension * (inner - middle)), 1e-12, 1 / 3)
    return (sizes - 1) * (sizes <= largest) * (2 * np.log(2 / 3 / (1 - volume)) - np.log(3 * volume))


def _shells(radii: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Prominences for each centre and count, from the empty shell beyond that many points.

    In a smooth density of any dimension, the steps in log radius, each times the neighbours within it, are
    alike and exponential. So the last is judged against those before it.
    """
    spacings = np.diff(radii[:, 1 : counts[-1] + 1], axis=1) * np.arange(1, counts[-1])
    last, before = spacings[:, counts - 2], spacings.cumsum(axis=1)[:, counts - 3]
    usual = (before / (counts - 2)).mean(axis=0) + 0.01
    return (counts - 2 + _PRIOR_SHELLS) * np.log1p(last / (before + _PRIOR_SHELLS * usual)) - _SHELL_HANDICAP


def _widest_gap(squares: np.ndarray, size: int) -> tuple[float, int]:
    """The middle of the emptiest shell near the size-th of the sorted distances, and the points within it."""
    first = size * 2 // 3
    logs = np.log(squares[first:] + 1e-6)
    gap = int(np.diff(logs).argmax())
    return float(np.exp(logs[gap : gap + 2].mean())), first + gap + 1
