"""Tests on one kernel: the plain and spectral statistics of Cheng, Cloninger and Coifman, or both fused."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ammd.data.clouds import Cloud, Columns, as_cloud, match_columns, shared_columns
from ammd.data.pool import uniform_rows
from ammd.errors import InputError
from ammd.geometry.choice import References, choose_kernel
from ammd.kernel.compiled import affinities, unit_sums, weighted_affinities
from ammd.kernel.definition import Kernel, LowRankCovariances
from ammd.rows.blocks import Units
from ammd.rows.families.base import smooth_whitener
from ammd.rows.scores import Battery, Score

_POOL_ROWS = 4096
_SPECTRAL_CUT = 16
_RIDGES = {"leading": 0.15, "fine": 0.005}


@dataclass(frozen=True, eq=False)
class KernelSurvey:
    """The samples as one kernel sees them."""

    kernel: Kernel
    weights: np.ndarray  # (R,)
    units: Units
    centred: np.ndarray  # (units, R)
    means: np.ndarray  # (samples, R)
    pooled: np.ndarray  # (R, R): the products of weighted affinities, summed over all rows
    columns: Columns | None

    @classmethod
    def of(
        cls,
        clouds: Sequence[Cloud],
        units: Units,
        references: References,
        covariances: ArrayLike | LowRankCovariances | None,
        rng: np.random.Generator,
        n_references: int | None = None,
    ) -> "KernelSurvey":
        columns, pool = shared_columns(clouds), uniform_rows(clouds, _POOL_ROWS, rng)
        kernel, weights = choose_kernel(clouds, references, covariances, n_references, rng)
        [sums] = units.sums(clouds, lambda *piece: [unit_sums(kernel, *piece)[:, 0]])
        if not sums.any():
            raise InputError("No row is near any reference. Check the units of references and covariances.")
        values = affinities(kernel, pool)[:, 0] * np.sqrt(weights)
        pooled = values.T @ values * (units.rows.sum() / len(pool))
        return cls(kernel, weights, units, units.centred(sums), units.means(sums), pooled, columns)

    def battery(self, method: str) -> Battery:
        weighted = self.centred * np.sqrt(self.weights)
        # This turns an energy into a squared difference of means.
        gaps = weighted * np.sqrt(np.sum(1 / self.units.rows) / (len(self.units.rows) - 1))
        if method == "spectral":
            squares, vectors = (part[..., ::-1] for part in np.linalg.eigh(self.pooled))
            ranks = np.flatnonzero(squares > 1e-12 * squares[0])[: 3 * _SPECTRAL_CUT]
            cut = 1 / (1 + np.exp(2 * (ranks + 1 - _SPECTRAL_CUT)))
            parts = {
                "the kernel's leading components": gaps @ vectors[:, ranks] * np.sqrt(cut / squares[ranks])
            }
        elif method == "plain":
            parts = {"the kernel's own width": gaps}
        else:
            scaled = weighted / max(np.abs(weighted).max(), 1e-300)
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
        """The sum over references of w_r a(r, x) (mu_X(r) - mu_Y(r))."""
        width = self.kernel.references.shape[1]
        cloud = match_columns(as_cloud(points, "points"), self.columns, width, "the samples")
        values = weighted_affinities(
            self.kernel, cloud, (self.units.departures(self.means) * self.weights).T[None]
        )
        return values[:, 0] if values.shape[1] == 1 else values
