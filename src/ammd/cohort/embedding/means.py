"""From clouds to one short vector each, and the sums of any further features, in one pass."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import joblib
import numpy as np

from ammd.cohort.embedding.arrays import Arrays
from ammd.cohort.embedding.cache import cached, digest
from ammd.cohort.embedding.passes import Progress, map_clouds
from ammd.cohort.embedding.sampling import Sampling, estimator
from ammd.data.clouds import Cloud
from ammd.data.shuffle import Shuffle
from ammd.kernel.definition import Kernel
from ammd.kernel.devices import summing_on

Cache = str | PathLike[str] | None

ONE_ORDER = Shuffle(np.arange(1, 5, dtype=np.uint64))  # for clouds that are scored one by one
_KERNEL = ""  # its name among the families


class Family(Protocol):
    """Features of a cell, fitted without the labels. A frozen dataclass, whose fields key the cache."""

    def sums(self, points: np.ndarray, units: np.ndarray, n_units: int) -> np.ndarray:
        """The features summed over the points of each unit, with shape (n_units, ...)."""
        ...


class FamilySums(NamedTuple):
    """A family's features summed over each cloud's cells, with shape (K, ...)."""

    all_cells: np.ndarray
    matched: np.ndarray  # over the first cells in the cloud's random order, which tests use


class Embeddings(NamedTuple):
    """Mean affinities, with shape (K, bands, R)."""

    means: np.ndarray
    noise: np.ndarray  # their variances, from the sampling of cells
    matched_means: np.ndarray  # the means over the first cells in the random order

    def only(self, rows: np.ndarray | slice) -> Embeddings:
        return Embeddings(*(array[rows] for array in self))


def embed_clouds(
    kernel: Kernel,
    clouds: Sequence[Cloud],
    families: Mapping[str, Family] | None = None,
    *,
    shuffles: Sequence[Shuffle] | None = None,
    matched_counts: np.ndarray | None = None,
    sampling: Sampling | None = None,
    progress: Progress | None = None,
    cache: Cache = None,
    device: str | None = None,
) -> tuple[Embeddings, dict[str, FamilySums]]:
    """`matched_counts` says how many of each cloud's first cells, in its shuffle, to sum apart.

    Families see every cell. So does the kernel, unless `sampling` is given.
    """
    summing_on(device)
    parts: _Parts = {_KERNEL: _KernelMeans(kernel, device, sampling), **(families or {})}
    results = _read(parts, clouds, shuffles, matched_counts, "Embedding", progress, cache)
    embeddings = Embeddings(**results.pop(_KERNEL))
    return embeddings, {name: FamilySums(**arrays) for name, arrays in results.items()}


def sum_families(
    clouds: Sequence[Cloud],
    families: Mapping[str, Family],
    *,
    shuffles: Sequence[Shuffle] | None = None,
    matched_counts: np.ndarray | None = None,
    progress: Progress | None = None,
    cache: Cache = None,
) -> dict[str, FamilySums]:
    """As `embed_clouds`, without a kernel."""
    results = _read(families, clouds, shuffles, matched_counts, "Counting", progress, cache)
    return {name: FamilySums(**arrays) for name, arrays in results.items()}


@dataclass(frozen=True)
class _KernelMeans:
    kernel: Kernel
    device: str | None
    sampling: Sampling | None


_Parts = Mapping[str, _KernelMeans | Family]


class _FamilyTotal:
    def __init__(self, family: Family, n_matched: int) -> None:
        self.family, self.n_matched = family, n_matched
        self.sums = np.zeros((), np.int64)

    def add(self, cells: np.ndarray, ranks: np.ndarray) -> None:
        self.sums = self.sums + self.family.sums(cells, (ranks >= self.n_matched).astype(np.intp), 2)

    def result(self) -> FamilySums:
        matched, rest = self.sums
        return FamilySums(matched + rest, matched)


def _read(
    parts: _Parts,
    clouds: Sequence[Cloud],
    shuffles: Sequence[Shuffle] | None,
    matched_counts: np.ndarray | None,
    stage: str,
    progress: Progress | None,
    cache: Cache,
) -> dict[str, Arrays]:
    """Each part's arrays, with a row for each cloud."""
    task = partial(_summarise, parts)
    if cache is not None:
        settings = {name: _digest_of_fields(part) for name, part in parts.items()}
        task = partial(_summarise_once, Path(cache).absolute(), settings, parts)
    rows = map_clouds(
        task,
        clouds,
        shuffles or [ONE_ORDER] * len(clouds),
        [0] * len(clouds) if matched_counts is None else matched_counts.tolist(),
        stage=stage,
        progress=progress,
    )
    return {
        name: {field: np.array([row[name].pop(field) for row in rows]) for field in list(rows[0][name])}
        for name in parts
    }


def _digest_of_fields(part: Any) -> str:
    # Only the fields, since an instance may also hold what it has worked out from them.
    content = [type(part).__qualname__, *(getattr(part, field.name) for field in fields(part))]
    return str(joblib.hash(content, hash_name="sha1"))


def _summarise_once(
    folder: Path, settings: dict[str, str], parts: _Parts, cloud: Cloud, shuffle: Shuffle, n_matched: int
) -> dict[str, Arrays]:
    return cached(
        folder,
        cloud.fingerprint,
        {name: digest([setting, shuffle.keys, str(n_matched)]) for name, setting in settings.items()},
        lambda missing: _summarise({name: parts[name] for name in missing}, cloud, shuffle, n_matched),
    )


def _summarise(parts: _Parts, cloud: Cloud, shuffle: Shuffle, n_matched: int) -> dict[str, Arrays]:
    totals = {
        name: estimator(part.kernel, summing_on(part.device), cloud.n_rows, n_matched, part.sampling)
        if isinstance(part, _KernelMeans)
        else _FamilyTotal(part, n_matched)
        for name, part in parts.items()
    }
    start = 0
    for chunk in cloud.chunks():
        ranks = shuffle.ranks(start, start + len(chunk), cloud.n_rows)
        start += len(chunk)
        for total in totals.values():
            total.add(chunk, ranks)
    return {name: total.result()._asdict() for name, total in totals.items()}


def squared_distances(weights: np.ndarray, first: Embeddings, second: Embeddings) -> np.ndarray:
    """The unbiased AMMD^2 between each first and each second cloud. It can be negative."""
    centre, scale = second.means.mean(axis=0), np.sqrt(weights)
    a, b = (((part.means - centre) * scale).reshape(len(part.means), -1) for part in (first, second))
    own_a, own_b = np.square(a).sum(axis=1), np.square(b).sum(axis=1)
    own_a -= noise_squares(weights, first)
    own_b -= noise_squares(weights, second)
    return own_a[:, None] + own_b - 2 * a @ b.T


def noise_squares(weights: np.ndarray, embeddings: Embeddings) -> np.ndarray:
    """What the sampling of each cloud's cells adds to its squared distances, on average."""
    return np.tensordot(embeddings.noise, weights, axes=2)
