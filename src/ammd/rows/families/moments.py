"""Changes in the share, centre, size or shape of the whole cloud, or of its clusters."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ammd.geometry.coordinates import Rows
from ammd.geometry.mixture import GaussianMixture, one_gaussian
from ammd.geometry.whitening import whitener
from ammd.jit import jit
from ammd.rows.families.base import Pool
from ammd.rows.scores import Score

_MOST_PRODUCTS = 250


def n_products(n_components: int, width: int) -> int:
    """How many products of two coordinates are summed for each component: all, or none if they are many."""
    products = width * (width + 1) // 2 - 1  # the last square follows from the others and the length
    return products if n_components * products <= _MOST_PRODUCTS else 0


@dataclass(frozen=True, eq=False)
class _Moments:
    """For each component: its rows' count, and their whitened offsets, squared length and products."""

    mixture: GaussianMixture
    roots: np.ndarray  # (K, d, d): the inverse roots of its covariances

    def sums(self, rows: Rows, units: np.ndarray, n_units: int) -> np.ndarray:
        count, width = self.mixture.means.shape
        out = np.zeros((n_units, count, 2 + width + n_products(count, width)))
        _add_moments(rows.local, self.mixture.nearest(rows.local), self.mixture.means, self.roots, units, out)
        return out.reshape(n_units, -1)

    def _whitened(self, centred: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
        """Each component's inputs, and its matrices for the share, the centre, the size and the shape."""
        count, width = self.mixture.means.shape
        inputs = np.arange(centred.shape[1]).reshape(count, -1)
        own = centred[:, inputs].transpose(1, 0, 2)
        covariances = own.mT @ own / len(centred)
        # The more moments to a row, the less their covariance is trusted.
        crowding = np.minimum(1, inputs.shape[1] / np.minimum(self.mixture.counts, len(centred)))[:, None]
        matrices = whitener(
            covariances, (1e-3 + 0.2 * crowding**2) * np.einsum("kii->ki", covariances) + 1e-8
        )
        return inputs, np.split(matrices, [1, 1 + width, 2 + width], axis=2)


@dataclass(frozen=True, eq=False)
class WholeCloud(_Moments):
    pairs: np.ndarray | None  # the columns in each product, where the local coordinates are the columns

    @classmethod
    def fit(cls, pool: Pool, rng: np.random.Generator) -> Self:
        gaussian, varying, pairs = one_gaussian(pool.few.local, pool.steps), pool.coordinates.varying, None
        if pool.coordinates.axes is None:
            pairs = varying[np.column_stack(np.tril_indices(len(varying)))[:-1]]
        return cls(gaussian, _inverse_roots(gaussian), pairs)

    def scores(self, centred: np.ndarray) -> list[Score]:
        inputs, (_, centre, size, shape) = self._whitened(centred)
        scores = [
            Score("the centre of the whole cloud", inputs, centre),
            Score("the size of the whole cloud", inputs, size),
        ]
        if count := shape.shape[2]:
            scores.append(
                Score("the shape of the whole cloud", inputs, np.concatenate([centre, size, shape], axis=2))
            )
            each = inputs, shape.transpose(2, 1, 0)
            scores.append(
                Score("single correlations", *each, min(0.5, 1 / count), columns=self.pairs, change="link")
            )
        return scores


@dataclass(frozen=True, eq=False)
class Clusters(_Moments):
    trust: float

    @classmethod
    def fit(cls, pool: Pool, rng: np.random.Generator) -> Self | None:
        if len(pool.mixture.counts) == 1 or pool.gain <= 0:
            return None
        return cls(pool.mixture, _inverse_roots(pool.mixture), pool.gain / (pool.gain + 1))

    def scores(self, centred: np.ndarray) -> list[Score]:
        inputs, (share, centre, size, shape) = self._whitened(centred)
        motions = self._common_motions(inputs.shape[1])
        moved = centred @ motions
        covariance = moved.T @ moved / len(centred)
        motions = motions @ whitener(covariance, 1e-3 * np.diag(covariance) + 1e-8)
        scores = [
            Score("the shares or centres of clusters", inputs, np.concatenate([share, centre], axis=2)),
            Score("a shift or stretch common to all clusters", inputs.reshape(1, -1), motions[None]),
            Score("the size of one cluster", inputs, size, chance=1 / len(inputs)),
            Score("the shapes of clusters", inputs, np.concatenate([size, shape], axis=2)),
        ]
        return [score._replace(trust=self.trust) for score in scores]

    def _common_motions(self, n_moments: int) -> np.ndarray:
        """From the sums to the likelihood's slopes, as all components shift or stretch along each column."""
        count, width = self.mixture.means.shape
        matrix = np.zeros((count, n_moments, 2 * width))
        matrix[:, 1 : 1 + width, :width] = self.roots
        matrix[:, 1 : 1 + width, width:] = self.roots * self.mixture.means[:, None, :]
        return matrix.reshape(count * n_moments, -1)


def _inverse_roots(mixture: GaussianMixture) -> np.ndarray:
    # The symmetric root keeps each whitened coordinate close to its own column.
    variances, vectors = np.linalg.eigh(mixture.covariances)
    return vectors / np.sqrt(variances)[:, None, :] @ vectors.mT


@jit
def _add_moments(
    points: np.ndarray,
    components: np.ndarray,
    means: np.ndarray,
    roots: np.ndarray,
    units: np.ndarray,
    out: np.ndarray,
) -> None:
    width = points.shape[1]
    offset, white = np.empty(width), np.empty(width)
    for row in range(len(points)):
        component, unit, length = components[row], units[row], 0.0
        for i in range(width):
            offset[i] = points[row, i] - means[component, i]
        for i in range(width):
            total = 0.0
            for j in range(width):
                total += roots[component, i, j] * offset[j]
            white[i] = total
            length += total * total
        # The weights of a Student's t fit, so that an outlier counts for a bounded amount.
        damping = 1 / (1 + length / (2 * width + 8))
        out[unit, component, 0] += 1
        out[unit, component, 1 + width] += damping * length
        place = np.uint64(2 + width)
        for i in range(width):
            out[unit, component, 1 + i] += damping * white[i]
            if out.shape[2] > 2 + width:
                for j in range(min(i + 1, width - 1)):
                    out[unit, component, place] += damping * white[i] * white[j]
                    place += np.uint64(1)
