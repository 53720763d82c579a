"""Changes in density near the references, seen by anisotropic kernels of several widths."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from ammd.data.clouds import ArrayCloud
from ammd.geometry.coordinates import Placed
from ammd.geometry.covariances import local_kernel, reach
from ammd.geometry.pool import Pool
from ammd.kernel.compiled import embed, unit_sums
from ammd.kernel.definition import Band, Kernel
from ammd.rows.families.base import (
    Reading,
    band_pass_whitener,
    breadth,
    inverse_spreads,
    slow_breadth,
    smooth_whitener,
)
from ammd.rows.scores import Score

N_REFERENCES = 128
_NEIGHBOURS = 0.04  # the share of the pool that shapes each covariance
_SHUFFLES = 4


class _Width(NamedTuple):
    share: float  # of the pool, within one bandwidth of a reference
    n_references: int  # wide kernels overlap, so fewer of them are enough
    ridge: float
    weight: float
    growth: float = 0  # the weight's exponent on the breadth
    whitener: Callable[[np.ndarray, float], np.ndarray] = smooth_whitener


_NARROWEST = 0.012  # the first band's share; so small a neighbourhood is scored on its own, not with the rest
_WIDTHS = (
    _Width(0.04, N_REFERENCES, 0.015, 0.9, 0.5),
    _Width(0.14, 64, 0.15, 1.6),
    _Width(0.4, 64, 0.015, 1.5, -0.45),
)
# On a line, a wide kernel's leading component is only the centre, which has a score of its own.
_LINE_WIDTHS = (
    _Width(0.04, N_REFERENCES, 0.1, 0.5),
    _Width(0.28, 64, 0.05, 3.2, whitener=band_pass_whitener),
    _Width(0.4, 64, 0.005, 2.2, whitener=band_pass_whitener),
)
_DEPENDENCE_BAND = 1


def _widths(n_columns: int) -> tuple[_Width, ...]:
    return _LINE_WIDTHS if n_columns == 1 else _WIDTHS


@dataclass(frozen=True, eq=False)
class NeighbourhoodView:
    """The affinities in each band."""

    kernel: Kernel
    dependence: np.ndarray  # (R,): the pool's mean affinities less those with each column shuffled
    belief: float  # that the pool is more than one Gaussian

    @classmethod
    def fit(
        cls, points: np.ndarray, references: np.ndarray, belief: float, rng: np.random.Generator
    ) -> "NeighbourhoodView":
        size, width = points.shape
        pool = Pool(points, np.zeros(width), np.ones(width))
        kernel = local_kernel(pool, references, max(_NEIGHBOURS, 4 * width / size))
        shares = [_NARROWEST, *(each.share for each in _widths(width))]
        bands = [Band(1 / reached) for reached in reach(kernel, points, shares)]
        dependence = np.zeros(len(kernel))
        if width > 1:
            single, apart = kernel.with_bands(bands[_DEPENDENCE_BAND]), np.tile(points, (_SHUFFLES, 1))
            rng.permuted(apart, axis=0, out=apart)
            dependence = (embed(single, ArrayCloud(points, "")) - embed(single, ArrayCloud(apart, "")))[0]
        return cls(kernel.with_bands(*bands), dependence, belief)

    def sums(self, points: Placed, units: np.ndarray, n_units: int) -> np.ndarray:
        return unit_sums(self.kernel, points.local, units, n_units).reshape(n_units, -1)

    def read(self, blocks: np.ndarray) -> Reading:
        """The first scores are those of the bands, in order."""
        count, n_columns = self.kernel.references.shape
        wide, each = breadth(n_columns), np.arange(count)[:, None]
        trust = (0.6 + 0.5 * self.belief) / wide + 0.25 + self.belief * (wide > 2) * wide / 4
        matrices, start = [], count
        scores = [Score("a few small neighbourhoods", 1.6 * slow_breadth(n_columns), each, 1 / max(count, 2))]
        for band, width in enumerate(_widths(n_columns), 1):
            values = blocks[:, band * count : (band + 1) * count][:, : width.n_references]
            matrix, weight = width.whitener(values, width.ridge), width.weight * wide**width.growth * trust
            if band == _DEPENDENCE_BAND and self.dependence.any():
                # Structure in the pool that its columns alone do not explain may all be one sample's.
                direction = matrix @ (self.dependence @ matrix)
                direction *= np.sqrt(2) * inverse_spreads(values @ direction)
                matrix, weight = np.column_stack([matrix, direction]), weight * (1 + 2 / wide**0.5)
            scale = f"neighbourhoods that hold {100 * width.share:g}% of the rows"
            scores.append(Score(scale, weight, start + np.arange(matrix.shape[1])))
            matrices.append(matrix)
            start += matrix.shape[1]
        if self.dependence.any():
            last = scores[_DEPENDENCE_BAND].features[-1:]
            scores.append(Score("the dependence between columns", 2.5 / wide**1.45, last))
        return Reading(partial(_whiten, inverse_spreads(blocks[:, :count]), matrices), scores)


def _whiten(scales: np.ndarray, matrices: list[np.ndarray], sums: np.ndarray) -> np.ndarray:
    narrowest, *bands = np.split(sums, 1 + len(matrices), axis=1)
    mixed = (band[:, : len(matrix)] @ matrix for band, matrix in zip(bands, matrices, strict=True))
    return np.hstack([narrowest * scales, *mixed])
