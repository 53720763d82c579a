"""The kernel that a cohort shares, fitted to an equal part of each cloud and without the labels."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ammd.cohort.embedding.fitting import SHARES, Recipe, fit_two_bands
from ammd.cohort.embedding.means import (
    Cache,
    Embeddings,
    Family,
    FamilySums,
    embed_clouds,
    squared_distances,
    sum_families,
)
from ammd.cohort.embedding.passes import Progress, count_rows, map_clouds
from ammd.cohort.embedding.sampling import Sampling
from ammd.data.clouds import ArrayCloud, Cloud, Columns, as_cloud, as_clouds, match_columns, shared_columns
from ammd.data.mapping import FeatureMap
from ammd.data.pool import equal_quotas
from ammd.data.shuffle import Shuffle
from ammd.kernel.compiled import affinities, embed
from ammd.kernel.definition import Kernel
from ammd.parallel import thread_map

_POOL_CELLS = 64_000
_POOL_VALUES = 4_000_000
_FIRST_CELLS = 200_000
_FIRST_CELLS_OF_A_CLOUD = 2000  # its quantiles are then known better than subjects agree on them
_FIRST_VALUES = 16_000_000
_PREVIEW_CELLS = 6000
_PRODUCT_CELLS = 24_000


@dataclass(frozen=True, eq=False)
class CohortKernel:
    """A kernel with two bands. Plain affinities show broad shifts, and shares show rare populations."""

    kernel: Kernel
    weights: np.ndarray  # (bands, R): w_r of the distance and the witness; they sum to 1
    columns: Columns | None
    sampling: Sampling | None  # of large clouds
    features: FeatureMap | None = None  # from the user's columns to the kernel's

    @property
    def markers(self) -> tuple[str, ...]:
        width = len(self.kernel.scales)
        return tuple(map(str, self.columns or (f"column {index}" for index in range(width))))

    def match(self, points: Any, name: str = "points") -> Cloud:
        if self.features:
            return self.features.apply(as_cloud(points, name))
        return match_columns(
            as_cloud(points, name), self.columns, len(self.kernel.scales), "the fitted clouds"
        )

    def match_all(self, clouds: Any) -> list[Cloud]:
        return [self.match(cloud) for cloud in as_clouds(clouds)]

    def distances(self, embeddings: Embeddings) -> np.ndarray:
        """The root of the unbiased AMMD^2, floored at 0."""
        squares = np.triu(squared_distances(self.weights, embeddings, embeddings), 1)
        return np.sqrt(np.maximum(squares + squares.T, 0))


class PooledCells(NamedTuple):
    """The first cells of each cloud's own random order, mixed."""

    points: np.ndarray
    owners: np.ndarray  # the position of each one's cloud
    columns: Columns | None
    shuffles: list[Shuffle]  # for each cloud
    first_cells: list[np.ndarray]  # of each cloud, in its random order: its part of the pool, and more


class PreviewCells(NamedTuple):
    """A few thousand of the pooled cells, in random order."""

    points: np.ndarray
    owners: np.ndarray
    affinities: np.ndarray  # (n, bands, R)


FitFamilies = Callable[[PooledCells, CohortKernel, np.random.Generator], Mapping[str, Family]]


@dataclass(frozen=True, eq=False)
class EmbeddedCohort:
    """All that is known of a cohort's cells once each cloud has been read. None of it has seen the labels."""

    cohort_kernel: CohortKernel
    pool: PooledCells
    counts: np.ndarray  # (K,): each cloud's cells
    matched_counts: np.ndarray  # (K,): how many of them the matched sums cover
    embeddings: Embeddings
    families: Mapping[str, Family]
    sums: Mapping[str, FamilySums]

    @property
    def kernel(self) -> Kernel:
        return self.cohort_kernel.kernel

    @property
    def markers(self) -> tuple[str, ...]:
        return self.cohort_kernel.markers

    @cached_property
    def preview(self) -> PreviewCells:
        points = self.pool.points[:_PREVIEW_CELLS]
        return PreviewCells(points, self.pool.owners[:_PREVIEW_CELLS], affinities(self.kernel, points))

    @cached_property
    def share_products(self) -> np.ndarray:
        """The mean product of a pooled cell's shares at two references, with shape (R, R)."""
        return _share_products(self.kernel, self.pool.points[:_PRODUCT_CELLS])

    def sum_families(
        self,
        clouds: Sequence[Cloud],
        families: Mapping[str, Family],
        *,
        progress: Progress | None = None,
        cache: Cache = None,
    ) -> dict[str, FamilySums]:
        """Read the same clouds again for further families, with the same cells matched."""
        return sum_families(
            self.cohort_kernel.match_all(clouds),
            families,
            shuffles=self.pool.shuffles,
            matched_counts=self.matched_counts,
            progress=progress,
            cache=cache,
        )


def embed_cohort(
    clouds: Sequence[Cloud],
    recipe: Recipe,
    *,
    rng: np.random.Generator,
    counts: np.ndarray | None = None,
    pool_limits: np.ndarray | None = None,
    matched_counts: np.ndarray | None = None,
    fit_families: FitFamilies | None = None,
    progress: Progress | None = None,
    cache: Cache = None,
    features: FeatureMap | None = None,
    device: str | None = None,
) -> EmbeddedCohort:
    """Fit the kernel and any further families to a pool of the cells, and read each cloud once for them."""
    clouds = [features.apply(cloud) for cloud in clouds] if features else clouds
    counts = count_rows(clouds, progress) if counts is None else counts
    matched_counts = np.zeros_like(counts) if matched_counts is None else matched_counts
    pool = pool_cells(clouds, rng, counts=counts, limits=pool_limits, progress=progress)
    cohort_kernel = fit_cohort_kernel(pool, recipe, rng)
    families = {} if fit_families is None else fit_families(pool, cohort_kernel, rng)
    embeddings, sums = embed_clouds(
        cohort_kernel.kernel,
        clouds,
        families,
        shuffles=pool.shuffles,
        matched_counts=matched_counts,
        sampling=cohort_kernel.sampling,
        progress=progress,
        cache=cache,
        device=device,
    )
    cohort_kernel = replace(cohort_kernel, features=features)
    return EmbeddedCohort(cohort_kernel, pool, counts, matched_counts, embeddings, families, sums)


def pool_cells(
    clouds: Sequence[Cloud],
    rng: np.random.Generator,
    *,
    counts: np.ndarray | None = None,
    limits: np.ndarray | None = None,
    progress: Progress | None = None,
) -> PooledCells:
    counts = count_rows(clouds, progress) if counts is None else counts
    shuffles = [Shuffle.drawn(rng) for _ in clouds]
    quotas = equal_quotas(counts, min(_POOL_CELLS, _POOL_VALUES // clouds[0].n_columns), limits)
    sizes = np.maximum(quotas, first_cell_limit(len(clouds), clouds[0].n_columns))
    first = map_clouds(first_cells, clouds, shuffles, sizes, stage="Pooling cells", progress=progress)
    parts = [cells[:quota] for cells, quota in zip(first, quotas, strict=True)]
    order = rng.permutation(quotas.sum())
    owners = np.repeat(np.arange(len(clouds)), quotas)
    return PooledCells(np.concatenate(parts)[order], owners[order], shared_columns(clouds), shuffles, first)


def fit_cohort_kernel(pool: PooledCells, recipe: Recipe, rng: np.random.Generator) -> CohortKernel:
    kernel = fit_two_bands(pool.points, pool.columns, recipe, rng)
    means = embed(kernel, ArrayCloud(pool.points[:_PREVIEW_CELLS], "the pool"))
    return CohortKernel(
        kernel,
        _weights(means),
        pool.columns,
        Sampling.fit(kernel, pool.points[:_PREVIEW_CELLS], len(pool.shuffles)),
    )


def first_cell_limit(n_clouds: int, n_columns: int) -> int:
    """How many of each cloud's cells are kept in memory, for what is worked out from the cells themselves."""
    wanted = max(_FIRST_CELLS // n_clouds, _FIRST_CELLS_OF_A_CLOUD)
    return max(1, min(wanted, _FIRST_VALUES // (n_clouds * n_columns)))


def first_cells(cloud: Cloud, shuffle: Shuffle, size: int) -> np.ndarray:
    return cloud.take(shuffle.first(size, cloud.n_rows))


def _weights(means: np.ndarray) -> np.ndarray:
    """Even within a band, and such that the cohort's mean embedding is equally long in each."""
    weights = np.ones_like(means) / (np.square(means).sum(axis=1, keepdims=True) + 1e-100)
    return weights / weights.sum()


def _share_products(kernel: Kernel, points: np.ndarray) -> np.ndarray:
    shares = kernel.with_bands(kernel.bands[SHARES])

    def products(start: int) -> np.ndarray:
        # The small constant keeps products clear of subnormal numbers, which are very slow.
        values = (affinities(shares, points[start : start + 1024])[:, 0] + 1e-12).astype(np.float32)
        return values.T @ values

    return np.sum(thread_map(products, range(0, len(points), 1024)), axis=0, dtype=float) / len(points)
