"""What every view provides."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from ammd.geometry.coordinates import Placed
from ammd.kernel.triangular import inverse_root
from ammd.rows.scores import Score


class Reading(NamedTuple):
    whiten: Callable[[np.ndarray], np.ndarray]  # linear; from a view's sums to the features that are scored
    scores: list[Score]


class View(Protocol):
    def sums(self, points: Placed, units: np.ndarray, n_units: int) -> np.ndarray:
        """The view's features summed over each unit's points, with shape (n_units, features)."""

    def read(self, blocks: np.ndarray) -> Reading:
        """How to score the features, given the blocks' centred sums."""


def breadth(n_columns: int) -> float:
    """The more columns, the less can be seen in neighbourhoods, and the more weight simple changes get."""
    return min(n_columns, 32) / 4


def slow_breadth(n_columns: int) -> float:
    """`breadth`, but growing only as its root past four columns."""
    return min(breadth(n_columns), breadth(n_columns) ** 0.5)


def inverse_spreads(blocks: np.ndarray) -> np.ndarray:
    """1 / each feature's standard deviation, or 0 for a constant one."""
    spreads = np.sqrt(np.square(blocks).mean(axis=0))
    return (spreads > 1e-5) / np.maximum(spreads, 1e-5)


def whitener(covariance: np.ndarray, ridge: np.ndarray | float) -> np.ndarray:
    """W such that features @ W are uncorrelated, each after allowing for those before it."""
    padded = covariance + np.eye(covariance.shape[-1]) * np.expand_dims(ridge, -1)
    return inverse_root(padded).mT


def smooth_whitener(blocks: np.ndarray, ridge: float) -> np.ndarray:
    """A whitener that leaves small what varies less than `ridge` times the leading component."""
    covariance = blocks.T @ blocks / len(blocks)
    leading = np.diag(covariance)
    for _ in range(10):
        leading = covariance @ (leading / (np.linalg.norm(leading) + 1e-300))
    return whitener(covariance, ridge * np.linalg.norm(leading) + 1e-12)


def band_pass_whitener(blocks: np.ndarray, ridge: float) -> np.ndarray:
    """Like `smooth_whitener`, but the leading component is left small too."""
    variances, vectors = np.linalg.eigh(blocks.T @ blocks / len(blocks))
    leading = variances[-1] + 1e-12
    shares = np.maximum(variances, 0) / leading
    return vectors * np.sqrt((1 - 0.9 * shares**3) / (shares + ridge) / leading)
