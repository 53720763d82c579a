"""References merged into a tree, without the labels, so that the test can pool neighbouring ones."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.cluster.hierarchy import linkage

from ammd.geometry.references import euclidean_squares
from ammd.kernel.definition import Kernel

_WINDOWS = (2, 6)  # how many neighbours they reach


@dataclass(frozen=True, eq=False)
class Tree:
    """Nodes 0 to R - 1 are the references. Node R + i joins `children[i]`, and the last is the root."""

    children: np.ndarray  # (R - 1, 2)
    members: np.ndarray  # (nodes, R): 1 where the node holds the reference
    places: np.ndarray  # (R, d): the references, centred and scaled
    windows: np.ndarray  # the nodes, then weights that fade around each reference, for what nodes cut in two

    @classmethod
    def of(cls, kernel: Kernel) -> Tree:
        count = len(kernel)
        places = (kernel.references - np.median(kernel.references, axis=0)) * kernel.scales
        children, gaps = np.empty((0, 2), int), euclidean_squares(places, places)
        if count > 1:
            children = linkage(np.sqrt(gaps[np.triu_indices(count, 1)]), "ward")[:, :2].astype(int)
        members = np.eye(2 * count - 1, count)
        for node, (left, right) in enumerate(children.tolist(), count):
            members[node] = members[left] + members[right]
        reaches = np.sort(gaps, axis=1)[:, np.minimum(_WINDOWS, count - 1)].T[:, :, None]
        windows = np.exp(-2 * gaps / (reaches + 1e-9)).reshape(-1, count)
        return cls(children, members, places, np.vstack([members, np.where(windows > 1e-3, windows, 0)]))
