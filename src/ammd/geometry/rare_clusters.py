"""Small, tight groups of pooled points that stand out from the density around them."""

from typing import NamedTuple

import numpy as np

from ammd.geometry.references import euclidean_squares
from ammd.parallel import thread_map

_SIZES = np.array([5, 7, 10, 14, 20, 28])
_FEWEST_CANDIDATES = 512
_BATCH = 128
_MOST_CLUSTERS = 6
_LEAST_PROMINENCE = 8.0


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
    table = np.concatenate(thread_map(lambda batch: _prominences(batch, points, sizes, steps), batches))
    prominences, clusters = table.max(axis=1), list[RareCluster]()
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


def _prominences(centres: np.ndarray, points: np.ndarray, sizes: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """For each centre and size, from the radii of the balls that hold 1, 3 and 9 times that many points."""
    ranks = np.minimum(np.outer([1, 3, 9], sizes), len(points)) - 1
    squares = euclidean_squares(centres, points, np.float32)
    squares.partition(ranks.max(), axis=1)
    nearest = np.sort(squares[:, : ranks.max() + 1], axis=1)
    # Ties are no sign of a cluster, so discrete values count as spread over their steps.
    inner, middle, outer = np.moveaxis(np.log(nearest[:, ranks] + steps @ steps / 4 + 1e-5) / 2, 1, 0)
    dimension = np.minimum(np.log(ranks[2] / ranks[1]) / np.maximum(outer - middle, 1e-6), points.shape[1])
    # The inner ball has a third of the middle one's points in this share of its volume: a binomial tail.
    volume = np.clip(np.exp(dimension * (inner - middle)), 1e-12, 1 / 3)
    return ranks[0] * (2 * np.log(2 / 3 / (1 - volume)) - np.log(3 * volume))


def _widest_gap(squares: np.ndarray, size: int) -> tuple[float, int]:
    """The middle of the emptiest shell near the size-th of the sorted distances, and the points within it."""
    first = size * 2 // 3
    logs = np.log(squares[first:] + 1e-6)
    gap = int(np.diff(logs).argmax())
    return float(np.exp(logs[gap : gap + 2].mean())), first + gap + 1
