"""Tests on one kernel: the plain and spectral statistics of Cheng, Cloninger and Coifman, or both fused."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ammd.clouds import Cloud, Columns, as_cloud, match_columns, shared_columns
from ammd.geometry.covariances import local_kernel, reach
from ammd.geometry.pool import Pool, uniform_rows
from ammd.geometry.references import spread_out
from ammd.inference.scores import Battery, Score
from ammd.inference.units import Units
from ammd.inference.views.base import smooth_whitener
from ammd.kernel.compiled import affinities, unit_sums, weighted_affinities
from ammd.kernel.definition import Band, Kernel, LowRankCovariances

References = ArrayLike | str | None

MAX_REFERENCES = 5000
_REFERENCES = 128
_POOL_ROWS = 4096
_NEIGHBOURS = 0.1
_SPECTRAL_CUT = 16
_RIDGES = {"leading": 0.15, "fine": 0.005}


@dataclass(frozen=True, eq=False)
class KernelSurvey:
    """The samples as one kernel sees them."""

    kernel: Kernel
    units: Units
    centred: np.ndarray  # (units, R)
    means: np.ndarray  # (samples, R)
    pooled: np.ndarray  # (R, R): the products of affinities, summed over all rows
    columns: Columns | None

    @classmethod
    def of(
        cls,
        clouds: Sequence[Cloud],
        units: Units,
        references: ArrayLike | None,
        covariances: ArrayLike | LowRankCovariances | None,
        rng: np.random.Generator,
        n_references: int | None = None,
    ) -> "KernelSurvey":
        columns, pool = shared_columns(clouds), uniform_rows(clouds, _POOL_ROWS, rng)
        kernel = choose_kernel(pool, columns, references, covariances, rng)
        [sums] = units.sums(clouds, lambda *piece: [unit_sums(kernel, *piece)[:, 0]])
        if not sums.any():
            raise ValueError("No row is near any reference. Check the units of references and covariances.")
        values = affinities(kernel, pool)[:, 0]
        pooled = values.T @ values * (units.rows.sum() / len(pool))
        return cls(kernel, units, units.centred(sums), units.means(sums), pooled, columns)

    def battery(self, method: str) -> Battery:
        # This turns an energy into a squared difference of means.
        gaps = self.centred * np.sqrt(np.sum(1 / self.units.rows) / (len(self.units.rows) - 1))
        if method == "spectral":
            squares, vectors = (part[..., ::-1] for part in np.linalg.eigh(self.pooled))
            ranks = np.flatnonzero(squares > 1e-12 * squares[0])[: 3 * _SPECTRAL_CUT]
            cut = 1 / (1 + np.exp(2 * (ranks + 1 - _SPECTRAL_CUT)))
            parts = {
                "the kernel's leading components": gaps @ vectors[:, ranks] * np.sqrt(cut / squares[ranks])
            }
        elif method == "plain":
            parts = {"the kernel's own width": gaps / np.sqrt(len(self.kernel))}
        else:
            scaled = self.centred / max(np.abs(self.centred).max(), 1e-300)
            blocks = scaled[: self.units.n_blocks]
            parts = {
                f"the kernel's {name} components": scaled @ smooth_whitener(blocks, ridge)
                for name, ridge in _RIDGES.items()
            }
        scores = [
            Score(scale, 1, np.arange(part.shape[1]) + index * part.shape[1])
            for index, (scale, part) in enumerate(parts.items())
        ]
        return Battery(self.units, np.hstack(list(parts.values())), scores)

    def witness(self, points: ArrayLike) -> np.ndarray:
        """The mean over references of a(r, x) (mu_X(r) - mu_Y(r))."""
        width = self.kernel.references.shape[1]
        cloud = match_columns(as_cloud(points, "points"), self.columns, width, "the samples")
        values = weighted_affinities(
            self.kernel, cloud, self.units.departures(self.means).T[None] / len(self.kernel)
        )
        return values[:, 0] if values.shape[1] == 1 else values


def choose_kernel(
    points: np.ndarray,
    columns: Columns | None,
    references: ArrayLike | None,
    covariances: ArrayLike | LowRankCovariances | None,
    rng: np.random.Generator,
) -> Kernel:
    """The user's references and covariances, with whichever is missing fitted to the pooled points."""
    if references is None and covariances is not None:
        raise ValueError("covariances need the references that they belong to.")
    pool = Pool.of(points)
    if references is None:
        scaled = pool.scaled[spread_out(pool.scaled, _REFERENCES, rng)]
    else:
        own = as_cloud(references, "references")
        given = match_columns(own, columns, points.shape[1], "the samples")
        if given.n_rows > MAX_REFERENCES:
            raise ValueError(f"There are {given.n_rows:,} references; the limit is {MAX_REFERENCES:,}.")
        if covariances is not None:
            if given is not own:
                raise ValueError("With covariances, references must have the samples' order of columns.")
            return Kernel.from_covariances(given.to_array(), covariances)
        scaled = pool.standardise(given.to_array())
    kernel = local_kernel(pool, scaled, _NEIGHBOURS)
    return kernel.with_bands(Band(1 / reach(kernel, points, [_NEIGHBOURS])[0]))
