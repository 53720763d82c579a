"""The one ranking of columns: each piece of evidence names its columns, and they share it."""

from collections.abc import Iterable
from itertools import combinations
from typing import NamedTuple

import numpy as np

_BINS = 12
_MOST_PAIRED_COLUMNS = 100


class Blame(NamedTuple):
    """Pieces of evidence, each about a few columns."""

    columns: np.ndarray  # (pieces, columns of each): positions
    strengths: np.ndarray  # (pieces,): not negative, and on one scale in all that is ranked together


def column_shares(blames: Iterable[Blame], n_columns: int) -> np.ndarray:
    """Each column's share of the evidence. They sum to 1, or are all 0."""
    totals = np.zeros(n_columns)
    for columns, strengths in blames:
        np.add.at(totals, columns, strengths[:, None] / columns.shape[1])
    return totals / max(totals.sum(), 1e-300)


def blame_by_location(points: np.ndarray, changes: np.ndarray, strength: float = 1.0) -> Blame:
    """Share out evidence that names no column, by how well each column tells where the density changes.

    `changes` has a row for each point. A column counts alone, and with its best partner for what shows only
    in the two together.
    """
    changes, width = changes - changes.mean(axis=0), points.shape[1]
    low, high = np.quantile(points, [0.002, 0.998], axis=0)
    places = np.clip((points - low) / np.where(high > low, high - low, np.inf), 0, 1 - 1e-9)
    scores = np.array([_explained(bins, changes) for bins in (_BINS * places.T).astype(int)])
    if width <= _MOST_PAIRED_COLUMNS:
        thirds = (points > np.quantile(points, [1 / 3, 2 / 3], axis=0)[:, None]).sum(axis=0).T
        alone, together = [_explained(bins, changes) for bins in thirds], np.zeros((width, width))
        for i, j in combinations(range(width), 2):
            both = _explained(3 * thirds[i] + thirds[j], changes)
            together[i, j] = together[j, i] = both - alone[i] - alone[j]
        scores += together.max(axis=1) / 2
    return Blame(np.arange(width)[:, None], strength * scores / max(scores.sum(), 1e-300))


def _explained(bins: np.ndarray, changes: np.ndarray) -> float:
    sizes = np.maximum(np.bincount(bins), 1)
    return sum((np.bincount(bins, column) ** 2 / sizes).sum() for column in changes.T)
