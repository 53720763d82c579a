"""The network of samples: neighbours, a spectral map, clusters and odd ones. It sees no groups."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.linalg import eigh
from scipy.sparse.linalg import eigsh

from ammd.cohort.results import Network
from ammd.geometry.centres import k_means, nearest

_MOST_CLUSTERS = 10
_DENSE = 500  # samples; beyond this the cubic cost of a dense solver shows
_MOST_MISFIT = 0.125  # the share of the slow modes' variance that may lie within clusters
_CLEAR_GAP = 0.18  # between eigenvalues; with none as large, the samples are one cluster
_ODD = 3.0
_PEERS = 5
_BEYOND = 1.25
_ODD_REACH = 1.7  # more than the root of 2, so that an odd sample lies beyond even the corners of the rest
_ODD_TURN = 0.15  # radians; keeps odd samples with one nearest sample apart


class Spacing(NamedTuple):
    """How far a cohort's samples lie from their nearest other subjects."""

    typical: float  # the median squared distance
    noise: float  # the median of what sampling adds to a squared distance
    limit: float  # the remoteness beyond which a new sample is unlike them all

    @classmethod
    def of(cls, distances: np.ndarray, noise: np.ndarray, subjects: np.ndarray) -> tuple[Spacing, np.ndarray]:
        """The spacing, and each sample's own remoteness."""
        others = subjects[:, None] != subjects if subjects.max() > 0 else ~np.eye(len(subjects), dtype=bool)
        squares = np.where(others, np.square(distances), np.inf)
        spacing = cls(float(np.median(_nearest_squares(squares))), float(np.median(noise)), _ODD)
        own = spacing.remoteness(squares, noise)
        # The limit takes in a varied group of patients, but not a few odd samples.
        return spacing._replace(limit=max(_ODD, _BEYOND * float(np.quantile(own, 0.95, method="lower")))), own

    def remoteness(self, squares: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """From each row's squared distances to the cohort, how remote it is: 1 is typical."""
        slack = noise + self.noise + 1e-30
        return np.sqrt((_nearest_squares(squares) + slack) / (self.typical + slack))


def _nearest_squares(squares: np.ndarray) -> np.ndarray:
    two = np.maximum(np.partition(squares, 1, axis=1)[:, :2], 0)
    return two.mean(axis=1, where=np.isfinite(two))


def build_network(
    distances: np.ndarray, noise: np.ndarray, subjects: np.ndarray, rng: np.random.Generator
) -> Network:
    """`noise` is what sampling adds to each cloud's squared distances."""
    count = len(distances)
    # Distances that are smaller than their own noise must not look like structure.
    gaps = np.sqrt(np.square(distances) + np.median(noise) / 2 + 1e-30)
    np.fill_diagonal(gaps, np.inf)
    ranked = np.argsort(gaps, axis=1, kind="stable")
    neighbours = ranked[:, : _neighbour_count(count)]
    pairs = np.column_stack([np.repeat(np.arange(count), neighbours.shape[1]), neighbours.ravel()])
    values, vectors = _spectrum(gaps)
    clusters = _clusters(values, vectors, rng)
    order = leaves_list(linkage(distances[np.triu_indices(count, 1)], "average"))
    # Patients often lie far from each other. One is odd only if its nearest few are not as remote.
    remoteness = Spacing.of(distances, noise, subjects)[1]
    oddness = remoteness / np.maximum(np.median(remoteness[ranked[:, : min(_PEERS, count - 1)]], axis=1), 1)
    odd = (oddness > _ODD) & (subjects.max() >= 3)
    coordinates = _map_around(odd, gaps) if odd.any() else _map(values, vectors)
    edges = np.unique(np.sort(pairs, axis=1), axis=0)
    return Network(
        edges, coordinates, clusters, order[np.argsort(clusters[order], kind="stable")], oddness, odd
    )


def _neighbour_count(n_samples: int) -> int:
    return int(np.clip(np.sqrt(n_samples), 1, 7))


def _map(values: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    coordinates = np.zeros((len(vectors), 2))
    coordinates[:, : len(vectors) - 1] = (vectors * np.abs(values))[:, 1:3]
    return coordinates


def _map_around(odd: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """The map of the usual samples, with each odd one outside it, on the side of its nearest.

    In a map of all, an odd sample would take one coordinate for itself, and leave the rest on a line.
    """
    usual = _map(*_spectrum(gaps[np.ix_(~odd, ~odd)]))
    centre, reach = (usual.max(axis=0) + usual.min(axis=0)) / 2, np.ptp(usual, axis=0) / 2
    across, up = (usual[gaps[np.ix_(odd, ~odd)].argmin(axis=1)] - centre).T
    angles = np.arctan2(up * reach[0], across * reach[1]) + _ODD_TURN * np.arange(odd.sum())
    coordinates = np.empty((len(odd), 2))
    coordinates[~odd] = usual
    coordinates[odd] = centre + _ODD_REACH * reach * np.column_stack([np.cos(angles), np.sin(angles)])
    return coordinates


def _spectrum(gaps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The leading eigenpairs of a random walk on the samples, whose steps follow the local spacing."""
    count = len(gaps)
    last = _neighbour_count(count) - 1
    widths = np.partition(gaps, last, axis=1)[:, last]
    links = np.exp(-np.square(gaps) / np.outer(widths, widths))
    # Faint links between all keep apart what is not connected, in the order of its distance.
    faint = 1 / (1 + np.square(gaps / np.median(widths)))
    links += 0.05 * faint / faint.sum(axis=1).mean() * links.sum(axis=1).mean()
    roots = np.sqrt(links.sum(axis=1) + 0.1 * np.median(links.sum(axis=1)))
    links[np.diag_indices(count)] = np.square(roots) - links.sum(axis=1)
    links /= np.outer(roots, roots)
    if count > _DENSE:
        values, vectors = eigsh(links, _MOST_CLUSTERS + 1, which="LA", v0=np.cos(np.arange(count)), tol=1e-9)
    else:
        values, vectors = eigh(links, subset_by_index=(max(0, count - _MOST_CLUSTERS - 1), count - 1))
    vectors = vectors[:, ::-1] / roots[:, None] * np.linalg.norm(roots)
    return values[::-1], vectors * np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(len(values))])


def _clusters(values: np.ndarray, vectors: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Spectral clusters, as many as there are slow modes before the widest gap.

    A continuum has slow modes too, but they are not nearly constant within each of its parts.
    """
    steps = -np.diff(values[1 : len(vectors) // 2 + 1])
    clear = max(_CLEAR_GAP, 2.2 / len(vectors))  # a few samples leave wide gaps by chance
    for count in np.argsort(-steps)[: np.count_nonzero(steps >= clear)] + 2:
        points = vectors[:, :count] / np.linalg.norm(vectors[:, :count], axis=1, keepdims=True)
        tries = [k_means(points, count, rng, steps=10) for _ in range(8)]
        misfits = [np.square(points - centres[nearest(points, centres)]).sum() for centres in tries]
        if min(misfits) < _MOST_MISFIT * len(points) * points.var(axis=0).sum():
            owners = nearest(points, tries[int(np.argmin(misfits))])
            return np.argsort(np.argsort(-np.bincount(owners), kind="stable"))[owners] + 1
    return np.ones(len(vectors), int)
