"""How much more frequent cells are in the cases, at any point: a shrunken log fold change."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ammd.cohort.populations.borders import Fade, Vote
from ammd.cohort.populations.findings import Region
from ammd.cohort.populations.search import Search
from ammd.geometry.gates.bits import unpack
from ammd.parallel import thread_map

_STEEPNESS = 10  # of the shrinkage: a half is kept at the level of significance, and a tenth at 0.8 of it
_RIDGE = 1e-3
_TILE = 8192


class Enrichment(NamedTuple):
    """The cases' density less the rest's, over the pooled density, is linear in the regions' soft borders."""

    regions: Sequence[Vote | Fade]
    coefficients: np.ndarray
    offset: float
    case_share: float  # of the pooled cells
    least: float  # density ratio that so many cells can tell from 0

    @classmethod
    def fit(cls, search: Search, found: Sequence[Region]) -> Enrichment:
        """By least squares. Each region adds what the earlier ones leave, shrunk by the evidence for that."""
        candidates, design = search.candidates, search.design
        regions = [region for region in found if not region.diluted]
        rows = np.flatnonzero(unpack(search.cells))
        owners = candidates.owners[rows]
        counts = np.maximum(np.bincount(owners, minlength=len(candidates.cells)), 1)
        in_pool = (design.cells_used > 0) / np.count_nonzero(design.cells_used)
        case_share = float(in_pool @ (search.weights > 0)) if design.kind == "groups" else 0.5
        memberships = np.array([region.border.membership[rows] for region in regions]).reshape(-1, len(rows))
        means = np.array([np.bincount(owners, own, len(counts)) for own in memberships]).reshape(
            -1, len(counts)
        )
        means = means / counts
        pooled = means @ in_pool
        products = (memberships * (in_pool / counts)[owners].astype(np.float32)) @ memberships.T
        covariance = products - np.outer(pooled, pooled)
        covariance += np.diag(_RIDGE * np.diagonal(products) + 1e-12)
        # Row l of this turns the memberships into what region l adds, with variance 1.
        whitening = np.linalg.inv(np.linalg.cholesky(covariance))
        evidence = np.array([region.statistic for region in regions]) / max(search.gate_maxima.critical, 1e-6)
        kept = 1 - 1 / (1 + evidence**_STEEPNESS)
        coefficients = whitening.T @ (kept * (whitening @ means @ search.weights))
        soft = [region.border.soft for region in regions]
        return cls(soft, coefficients, float(-coefficients @ pooled), case_share, len(rows) ** -0.5)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        tiles = np.array_split(points, 1 + len(points) // _TILE)
        return np.concatenate(thread_map(self._of_tile, tiles))

    def _of_tile(self, points: np.ndarray) -> np.ndarray:
        excess = np.full(len(points), self.offset)
        for coefficient, region in zip(self.coefficients, self.regions, strict=True):
            excess += coefficient * region(points)
        case, rest = 1 + (1 - self.case_share) * excess, 1 - self.case_share * excess
        return np.log2(self._positive(case) / self._positive(rest))

    def _positive(self, ratios: np.ndarray) -> np.ndarray:
        """Nearly the ratio itself where that is well above `least`, and rising with it everywhere."""
        bend = 8 * self.least
        return (ratios + np.sqrt(np.square(ratios) + bend**2)) / 2 + self.least
