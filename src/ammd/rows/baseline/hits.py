"""Clusters and a map of the samples that differ, by the direction in which they do and not by how far."""

import numpy as np

from ammd.geometry.layout import map_points
from ammd.parallel import single_threaded_blas

_MOST_LINKED = 1500  # hits; the linkage is quadratic in them, so further ones join the nearest cluster
_MOST_COMPONENTS = 30
_LEAST_COSINE = 0.5  # on average, between the directions of two clusters that are joined


@single_threaded_blas()
def arrange(deviates: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Each hit's cluster, from 1 for the largest, and its place on the map."""
    if len(deviates) < 2:
        return np.ones(len(deviates), int), np.zeros((len(deviates), 2))
    order = rng.permutation(len(deviates))
    directions = _directions(deviates[order])
    back = np.argsort(order)
    return _clusters(directions)[back], map_points(directions, rng)[back]


def _directions(deviates: np.ndarray) -> np.ndarray:
    """Unit vectors, in which each feature counts as far as it shows more than noise in some hits."""
    first = deviates[:_MOST_LINKED].astype(np.float64)
    excess = np.maximum(np.square(first) - 2 * np.log(first.shape[1]), 0).max(axis=0)
    signal = np.maximum(np.square(first).mean(axis=0) - 1, 0) + excess / len(first) ** 0.5
    weights = (signal / (signal + 1) + 1e-3).astype(np.float32)
    linked = _unit(first * weights)
    variances, vectors = np.linalg.eigh(
        linked @ linked.T if len(linked) < linked.shape[1] else linked.T @ linked
    )
    axes = vectors[:, ::-1][:, : min(_MOST_COMPONENTS, np.count_nonzero(variances > 1e-9))]
    if len(linked) < linked.shape[1]:
        axes = _unit(axes.T @ linked).T
    return _unit(deviates @ (weights[:, None] * axes).astype(np.float32))


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-30)


def _clusters(directions: np.ndarray) -> np.ndarray:
    from scipy.cluster.hierarchy import fcluster, linkage  # slow to import

    linked, rest = directions[:_MOST_LINKED], directions[_MOST_LINKED:]
    owners = fcluster(linkage(linked, "average", "cosine"), 1 - _LEAST_COSINE, "distance") - 1
    centres = _unit((owners == np.arange(owners.max() + 1)[:, None]) @ linked)
    owners = np.concatenate([owners, (rest @ centres.T).argmax(axis=1)])
    return np.argsort(np.argsort(-np.bincount(owners), kind="stable"))[owners] + 1
