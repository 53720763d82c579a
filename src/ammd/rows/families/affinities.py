"""Changes in density near the references, seen by the anisotropic kernel at several widths."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ammd.data.clouds import ArrayCloud
from ammd.geometry.coordinates import Rows
from ammd.geometry.fitting import fit_kernel
from ammd.geometry.scaling import Scaler
from ammd.geometry.whitening import band_pass_whitener, inverse_spreads, smooth_whitener
from ammd.kernel.compiled import embed, unit_sums
from ammd.kernel.definition import Kernel
from ammd.rows.families.base import Pool
from ammd.rows.scores import Score, one_by_one

_NEIGHBOURS = 0.04  # the share of the pool that shapes each covariance
_NEIGHBOURS_PER_COLUMN = 4
_SHUFFLES = 4
# The share of the pool within one bandwidth of a reference, in each band.
_REACHES = 0.012, 0.04, 0.28
_FINE_RIDGE, _BROAD_RIDGE = 0.03, 0.1
_BROAD_REFERENCES = 64  # wide kernels overlap, so fewer of them are enough
_DEPENDENCE_BAND = 1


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
            reaches=_REACHES,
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
        narrow, fine, broad = np.arange(centred.shape[1]).reshape(len(_REACHES), -1)
        broad = broad[:_BROAD_REFERENCES]
        whiten_fine = smooth_whitener(centred[:, fine], _FINE_RIDGE)
        # A wide kernel's leading component is only the centre, which has a score of its own.
        whiten_broad = band_pass_whitener(centred[:, broad], _BROAD_RIDGE)
        scores = [
            Score("a few small neighbourhoods", *one_by_one(centred, narrow), chance=1 / max(len(narrow), 2)),
            Score(f"neighbourhoods that hold {_REACHES[1]:.0%} of the rows", fine[None], whiten_fine[None]),
            Score(f"neighbourhoods that hold {_REACHES[2]:.0%} of the rows", broad[None], whiten_broad[None]),
        ]
        if self.dependence.any():
            # Structure in the pool that its columns alone do not explain may all be one sample's.
            direction = whiten_fine @ (self.dependence @ whiten_fine)[:, None]
            direction *= inverse_spreads(centred[:, fine] @ direction)
            scores.append(Score("the dependence between columns", fine[None], direction[None]))
        return scores
