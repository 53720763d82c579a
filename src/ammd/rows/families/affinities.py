"""Changes in density near the references, seen by the anisotropic kernel at several widths."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from ammd.data.clouds import ArrayCloud
from ammd.geometry.coordinates import Rows
from ammd.geometry.fitting import fit_kernel
from ammd.geometry.scaling import Scaler
from ammd.geometry.whitening import band_pass_whitener, inverse_spreads, smooth_whitener
from ammd.kernel.compiled import embed, unit_sums
from ammd.kernel.definition import Kernel
from ammd.rows.families.base import N_REFERENCES, Pool
from ammd.rows.scores import Score, one_by_one

_NEIGHBOURS = 0.04  # the share of the pool that shapes each covariance
_NEIGHBOURS_PER_COLUMN = 4
_SHUFFLES = 4


class _Width(NamedTuple):
    share: float  # of the pool, within one bandwidth of a reference
    n_references: int  # wide kernels overlap, so fewer of them are enough
    ridge: float
    whitener: Callable[[np.ndarray, float], np.ndarray] = smooth_whitener


_NARROWEST = 0.012  # the first band's share; so small a neighbourhood is scored on its own, not with the rest
_WIDTHS = _Width(0.04, N_REFERENCES, 0.015), _Width(0.14, 64, 0.15), _Width(0.4, 64, 0.015)
# On a line, a wide kernel's leading component is only the centre, which has a score of its own.
_LINE_WIDTHS = (
    _Width(0.04, N_REFERENCES, 0.1),
    _Width(0.28, 64, 0.05, band_pass_whitener),
    _Width(0.4, 64, 0.005, band_pass_whitener),
)
_DEPENDENCE_BAND = 1


def _widths(n_columns: int) -> tuple[_Width, ...]:
    return _LINE_WIDTHS if n_columns == 1 else _WIDTHS


@dataclass(frozen=True, eq=False)
class Affinities:
    """The affinities at each reference, band after band."""

    kernel: Kernel  # in the local coordinates
    references: np.ndarray  # in the data's units
    dependence: np.ndarray  # (R,): the pool's mean affinities less those with each column shuffled

    @classmethod
    def fit(cls, pool: Pool, rng: np.random.Generator) -> Self:
        points = pool.few.local
        size, width = points.shape
        kernel = fit_kernel(
            points,
            pool.rows.local[pool.references],
            Scaler.identity(width),
            neighbours=max(_NEIGHBOURS, _NEIGHBOURS_PER_COLUMN * width / size),
            reaches=[_NARROWEST, *(each.share for each in _widths(width))],
        )
        dependence = np.zeros(len(kernel))
        if width > 1:
            band = kernel.with_bands(kernel.bands[_DEPENDENCE_BAND])
            shuffled = rng.permuted(np.tile(points, (_SHUFFLES, 1)), axis=0)
            dependence = (embed(band, ArrayCloud(points, "")) - embed(band, ArrayCloud(shuffled, "")))[0]
        return cls(kernel, pool.rows.values[pool.references], dependence)

    def sums(self, rows: Rows, units: np.ndarray, n_units: int) -> np.ndarray:
        return unit_sums(self.kernel, rows.local, units, n_units).reshape(n_units, -1)

    def scores(self, centred: np.ndarray) -> list[Score]:
        """One for each band, in order, and then one for dependence."""
        count, n_columns = self.kernel.references.shape
        bands = np.arange(centred.shape[1]).reshape(-1, count)
        scores = [
            Score("a few small neighbourhoods", *one_by_one(centred, bands[0]), chance=1 / max(count, 2))
        ]
        for band, width in zip(bands[1:], _widths(n_columns), strict=True):
            inputs = band[: width.n_references]
            matrix = width.whitener(centred[:, inputs], width.ridge)
            scores.append(
                Score(f"neighbourhoods that hold {width.share:.0%} of the rows", inputs[None], matrix[None])
            )
        if self.dependence.any():
            # Structure in the pool that its columns alone do not explain may all be one sample's.
            inputs, matrix = bands[_DEPENDENCE_BAND], scores[_DEPENDENCE_BAND].matrices[0]
            direction = matrix @ (self.dependence @ matrix)[:, None]
            direction *= inverse_spreads(centred[:, inputs] @ direction)
            scores.append(Score("the dependence between columns", inputs[None], direction[None]))
        return scores
