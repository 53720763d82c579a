"""A gating tree: points split again and again by the threshold that best parts them, without any label."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

MOST_SIDES = 4

_LEAVES = 12
_FEWEST_POINTS = 10
_VALLEY_PREFERENCE = 1.5


class GateTree(NamedTuple):
    """Each node is a tuple of sides, numbered as in `GateGrid`. The leaves share out all points."""

    nodes: list[tuple[int, ...]]  # but for the root
    leaves: list[tuple[int, ...]]


def grow_tree(places: np.ndarray, above: np.ndarray, valleys: np.ndarray) -> GateTree:
    """Split the leaf whose parts would differ most, up to a dozen leaves.

    `places` are the points in comparable units, `above` says whether each is above each cut, and `valleys`
    marks the cuts that lie between two modes.
    """
    preference, n_cuts = np.where(valleys, _VALLEY_PREFERENCE, 1), above.shape[1]

    def best_split(rows: np.ndarray, depth: int) -> tuple[float, int]:
        if depth == MOST_SIDES or len(rows) < 2 * _FEWEST_POINTS or n_cuts == 0:
            return 0.0, 0
        sides = above[rows].astype(np.float32)
        sums, counts = sides.T @ (places[rows] - places[rows].mean(axis=0)), sides.sum(axis=0)
        gains = np.square(sums).sum(axis=1) * len(rows) / np.maximum(counts * (len(rows) - counts), 1)
        gains *= preference * (np.minimum(counts, len(rows) - counts) >= _FEWEST_POINTS)
        return float(gains.max()), int(gains.argmax())

    everything = np.arange(len(places))
    leaves: dict[tuple[int, ...], tuple[float, int, np.ndarray]] = {}
    leaves[()], nodes = (*best_split(everything, 0), everything), []
    while len(leaves) < _LEAVES:
        parent = max(leaves, key=lambda leaf: leaves[leaf][0])
        gain, cut, rows = leaves[parent]
        if gain <= 0:
            break
        del leaves[parent]
        for side, part in (cut, rows[above[rows, cut]]), (cut + n_cuts, rows[~above[rows, cut]]):
            nodes.append((*parent, side))
            leaves[nodes[-1]] = (*best_split(part, len(parent) + 1), part)
    return GateTree(nodes, list(leaves))
