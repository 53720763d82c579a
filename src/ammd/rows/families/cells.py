"""Changes in the share, centre, size or shape of the whole cloud, or of its clusters."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from ammd.geometry.coordinates import Placed
from ammd.geometry.mixture import Cells
from ammd.jit import jit
from ammd.rows.families.base import Reading, breadth, inverse_spreads, whitener
from ammd.rows.scores import Score

_MOST_PRODUCTS = 250


@dataclass(frozen=True, eq=False)
class CellView:
    """For each cell: its points' count, and their whitened offsets, squared length and products."""

    cells: Cells
    belief: float = 1.0  # from 0 to 1: that the cells are real or, for one cell, that a shift would show

    @cached_property
    def roots(self) -> np.ndarray:
        # The symmetric root keeps each whitened coordinate close to its own column.
        variances, vectors = np.linalg.eigh(self.cells.covariances)
        return vectors / np.sqrt(variances)[:, None, :] @ vectors.mT

    @property
    def n_products(self) -> int:
        count, width = self.cells.means.shape
        products = width * (width + 1) // 2 - 1  # the last square follows from the others and the length
        return products if count * products <= _MOST_PRODUCTS else 0

    def sums(self, points: Placed, units: np.ndarray, n_units: int) -> np.ndarray:
        count, width = self.cells.means.shape
        out = np.zeros((n_units, count, 2 + width + self.n_products))
        _add_moments(points.local, self.cells.nearest(points.local), self.cells.means, self.roots, units, out)
        return out.reshape(n_units, -1)

    def read(self, blocks: np.ndarray) -> Reading:
        (count, width), by_cell = self.cells.means.shape, self._by_cell(blocks)
        covariances, size = by_cell.mT @ by_cell / len(blocks), by_cell.shape[2]
        crowding = np.minimum(1, size / np.minimum(self.cells.counts, len(blocks)))[:, None]
        within = whitener(covariances, (1e-3 + 0.2 * crowding**2) * np.einsum("kii->ki", covariances) + 1e-8)
        place, wide = np.arange(count * size).reshape(count, size), breadth(width)
        share, centre, radius, shape = np.split(place, [1, 1 + width, 2 + width], axis=1)
        if count == 1:
            scores = [
                Score(
                    "the centre of the whole cloud", self.belief * max(2.5, 15 * wide - 19), centre.ravel()
                ),
                Score("the size of the whole cloud", 2.1, radius.ravel()),
            ]
            if self.n_products:
                scores.append(Score("the shape of the whole cloud", 2.4, place.ravel()))
                scores.append(Score("single correlations", 0.7, shape.T, min(0.5, 1 / self.n_products)))
            return Reading(partial(self._whiten, within, None), scores)

        motions = self._motions(by_cell)
        covariance = motions.T @ motions / len(blocks)
        across = whitener(covariance, 1e-3 * np.diag(covariance) + 1e-8)
        across[:, -1] = np.eye(len(across))[-1] * inverse_spreads(motions)[-1]
        moving = place.size + np.arange(len(across))
        scores = [
            Score("the shares of clusters", 3 * wide**0.4, share.ravel()),
            Score("the centres of clusters", 13 / wide**0.3, centre.ravel()),
            Score("the size of one cluster", 2, radius, 1 / count),
            Score("a shift common to all clusters", 11 / wide**0.3, moving[:width]),
            Score("a stretch common to all clusters", 8, moving[:-1]),
            Score("the size of all clusters", 4 / wide, moving[-1:]),
        ]
        if self.n_products:
            scores.append(Score("the shapes of clusters", 14 / wide**0.5, place[:, 1 + width :].ravel()))
        scores = [score._replace(weight=score.weight * self.belief) for score in scores]
        return Reading(partial(self._whiten, within, across), scores)

    def _by_cell(self, sums: np.ndarray) -> np.ndarray:
        return sums.reshape(len(sums), len(self.cells.counts), -1).transpose(1, 0, 2)

    def _motions(self, by_cell: np.ndarray) -> np.ndarray:
        """How the likelihood changes as all cells shift, stretch apart along each column, or swell."""
        width = self.cells.means.shape[1]
        slopes = by_cell[:, :, 1 : 1 + width] @ self.roots
        parts = slopes, slopes * self.cells.means[:, None, :], by_cell[:, :, 1 + width, None]
        return np.hstack([part.sum(axis=0) for part in parts])

    def _whiten(self, within: np.ndarray, across: np.ndarray | None, sums: np.ndarray) -> np.ndarray:
        by_cell = self._by_cell(sums)
        parts = list(by_cell @ within)
        return np.hstack(parts if across is None else [*parts, self._motions(by_cell) @ across])


@jit
def _add_moments(
    points: np.ndarray,
    cells: np.ndarray,
    means: np.ndarray,
    roots: np.ndarray,
    units: np.ndarray,
    out: np.ndarray,
) -> None:
    width = points.shape[1]
    offset, white = np.empty(width), np.empty(width)
    for row in range(len(points)):
        cell, unit, length = cells[row], units[row], 0.0
        for i in range(width):
            offset[i] = points[row, i] - means[cell, i]
        for i in range(width):
            total = 0.0
            for j in range(width):
                total += roots[cell, i, j] * offset[j]
            white[i] = total
            length += total * total
        # The weights of a Student's t fit, so that an outlier counts for a bounded amount.
        damping = 1 / (1 + length / (2 * width + 8))
        out[unit, cell, 0] += 1
        out[unit, cell, 1 + width] += damping * length
        place = np.uint64(2 + width)
        for i in range(width):
            out[unit, cell, 1 + i] += damping * white[i]
            if out.shape[2] > 2 + width:
                for j in range(min(i + 1, width - 1)):
                    out[unit, cell, place] += damping * white[i] * white[j]
                    place += np.uint64(1)
