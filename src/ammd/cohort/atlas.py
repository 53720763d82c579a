"""The kernel that a cohort shares, fitted to an equal part of each cloud and without the labels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from ammd.clouds import Cloud, Columns, as_cloud, as_clouds, match_columns, shared_columns
from ammd.cohort.embedding import Cache, Embeddings, embed_clouds, rung_below, squared_distances
from ammd.cohort.passes import Progress, count_rows, map_clouds
from ammd.geometry.centres import k_means, territory_kernel
from ammd.geometry.covariances import reach
from ammd.geometry.pool import Pool
from ammd.geometry.shuffle import Shuffle
from ammd.kernel.compiled import affinities
from ammd.kernel.definition import Band, Kernel

PLAIN, SHARES = 0, 1  # the bands
MAX_REFERENCES = 4096
_REFERENCES = 256
_CELLS_PER_REFERENCE = 25
_POOL_CELLS = 32_000
_POOL_VALUES = 4_000_000
_SMALL_POOL = 400
_SAMPLE_CELLS = 6000


@dataclass(frozen=True, eq=False)
class Atlas:
    """A kernel with two bands. Plain affinities show broad shifts, and shares show rare populations."""

    kernel: Kernel
    weights: np.ndarray  # (bands, R): w_r of the distance and the witness; they sum to 1
    columns: Columns | None

    @property
    def markers(self) -> tuple[str, ...]:
        width = len(self.kernel.scales)
        return tuple(map(str, self.columns or (f"column {index}" for index in range(width))))

    def match(self, points: Any, name: str = "points") -> Cloud:
        return match_columns(
            as_cloud(points, name), self.columns, len(self.kernel.scales), "the fitted clouds"
        )

    def match_all(self, clouds: Any) -> list[Cloud]:
        return [self.match(cloud) for cloud in as_clouds(clouds)]

    def distances(self, embeddings: Embeddings) -> np.ndarray:
        """The root of the unbiased AMMD^2, floored at 0."""
        squares = np.triu(squared_distances(self.weights, embeddings, embeddings), 1)
        return np.sqrt(np.maximum(squares + squares.T, 0))


class Sample(NamedTuple):
    """A few thousand of the pooled cells, in random order."""

    points: np.ndarray
    owners: np.ndarray  # the position of each one's cloud
    affinities: np.ndarray  # (n, bands, R)


class Survey(NamedTuple):
    atlas: Atlas
    sample: Sample
    embeddings: Embeddings


def survey(
    clouds: Sequence[Cloud],
    *,
    n_references: int | None,
    rng: np.random.Generator,
    counts: np.ndarray | None = None,
    pool_limits: np.ndarray | None = None,
    heads: np.ndarray | None = None,
    progress: Progress | None = None,
    cache: Cache = None,
) -> Survey:
    """Fit the atlas, and embed each cloud in it."""
    counts = count_rows(clouds, progress) if counts is None else counts
    shuffles = [Shuffle.drawn(rng) for _ in clouds]
    quotas = _quotas(counts if pool_limits is None else pool_limits, clouds[0].n_columns)
    parts = map_clouds(_first_cells, clouds, shuffles, quotas, stage="Pooling cells", progress=progress)
    order = rng.permutation(quotas.sum())
    pool = Pool.of(np.concatenate(parts)[order])
    kernel = fit_kernel(pool, n_references, rng)
    points = pool.points[:_SAMPLE_CELLS]
    owners = np.repeat(np.arange(len(clouds)), quotas)[order[:_SAMPLE_CELLS]]
    sample = Sample(points, owners, affinities(kernel, points))
    # A kernel fits the cells that it was fitted to too well, and they are a larger part of a small cloud.
    skipped = np.where(4 * quotas <= counts, quotas, 0)
    embeddings = embed_clouds(
        kernel, clouds, shuffles=shuffles, heads=heads, skipped=skipped, progress=progress, cache=cache
    )
    return Survey(Atlas(kernel, _weights(sample.affinities), shared_columns(clouds)), sample, embeddings)


def check_references(n_references: int | None) -> None:
    if n_references is not None and not (
        isinstance(n_references, Integral) and 2 <= n_references <= MAX_REFERENCES
    ):
        raise ValueError(f"n_references must be an integer from 2 to {MAX_REFERENCES}, not {n_references!r}.")


def fit_kernel(pool: Pool, n_references: int | None, rng: np.random.Generator) -> Kernel:
    check_references(n_references)
    count = n_references or int(np.clip(len(pool.points) // _CELLS_PER_REFERENCE // 16 * 16, 16, _REFERENCES))
    kernel = territory_kernel(pool, k_means(pool.scaled, count, rng), prior=2)
    temperature = max(2, np.count_nonzero(pool.scales) / 4)
    return kernel.with_bands(
        Band(1 / reach(kernel, pool.points[:2000], [0.05])[0]),
        Band(1 / temperature, kernel.log_volumes() / temperature, normalised=True),
    )


def _quotas(limits: np.ndarray, n_columns: int) -> np.ndarray:
    """How many cells each cloud gives: a quarter at most, unless the pool would then be very small."""
    most = max(1, min(_POOL_CELLS, _POOL_VALUES // n_columns) // len(limits))
    quotas = np.clip(limits // 4, -(-_SMALL_POOL // len(limits)), None)
    return rung_below(np.minimum(np.minimum(quotas, most), limits))


def _first_cells(cloud: Cloud, shuffle: Shuffle, size: int) -> np.ndarray:
    return cloud.take(shuffle.first(size, cloud.n_rows))


def _weights(affinities: np.ndarray) -> np.ndarray:
    """Each band counts alike, and within it a rare reference counts more, as in a chi-square."""
    means = affinities.mean(axis=0)
    weights = 1 / (means + 0.25 * means.mean(axis=1, keepdims=True))
    weights /= (weights * means**2).sum(axis=1, keepdims=True)
    return weights / weights.sum()
