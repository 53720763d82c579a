"""From clouds to one short vector each, and the sums of any further features, in one pass."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import fields
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import joblib
import numpy as np

from ammd.cohort.cache import Arrays, cached, digest
from ammd.cohort.passes import Progress, map_clouds
from ammd.data.clouds import Cloud
from ammd.data.shuffle import Shuffle
from ammd.kernel.definition import Kernel
from ammd.kernel.devices import UnitSums, summing_on

Cache = str | PathLike[str] | None

_RUNGS = np.concatenate([np.arange(8), (np.arange(8, 16) << np.arange(45)[:, None]).ravel()])
_NOISE_BLOCKS = 24
_ONE_ORDER = Shuffle(np.arange(1, 5, dtype=np.uint64))


def rung_below(counts: np.ndarray | int) -> np.ndarray:
    return _RUNGS[np.searchsorted(_RUNGS, counts, side="right") - 1]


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


def embed_clouds(
    kernel: Kernel,
    clouds: Sequence[Cloud],
    families: Mapping[str, Family] | None = None,
    *,
    shuffles: Sequence[Shuffle] | None = None,
    matched_counts: np.ndarray | None = None,
    progress: Progress | None = None,
    cache: Cache = None,
    device: str | None = None,
) -> tuple[Embeddings, dict[str, FamilySums]]:
    """`matched_counts` says how many of each cloud's first cells, in its shuffle, to sum apart."""
    families = dict(families or {})
    plan = _Plan(families, kernel, summing_on(device))
    arrays = _read(plan, clouds, shuffles, matched_counts, "Embedding", progress, cache)
    return Embeddings(*(arrays[name] for name in Embeddings._fields)), _family_sums(families, arrays)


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
    plan = _Plan(dict(families), None, summing_on(None))
    arrays = _read(plan, clouds, shuffles, matched_counts, "Counting", progress, cache)
    return _family_sums(families, arrays)


class _Plan(NamedTuple):
    """What to work out for each cloud."""

    families: dict[str, Family]
    kernel: Kernel | None
    unit_sums: UnitSums

    def digest(self) -> str:
        families = {name: _content(family) for name, family in self.families.items()}
        return str(joblib.hash(self._replace(families=families), hash_name="sha1"))


def _content(family: Any) -> list[Any]:
    # Only the fields, since an instance may also hold what it has worked out from them.
    return [type(family).__qualname__, *(getattr(family, field.name) for field in fields(family))]


def _read(
    plan: _Plan,
    clouds: Sequence[Cloud],
    shuffles: Sequence[Shuffle] | None,
    matched_counts: np.ndarray | None,
    stage: str,
    progress: Progress | None,
    cache: Cache,
) -> Arrays:
    task = partial(_summarise, plan)
    if cache is not None:
        task = partial(_summarise_once, Path(cache).absolute(), plan.digest(), plan)
    rows = map_clouds(
        task,
        clouds,
        shuffles or [_ONE_ORDER] * len(clouds),
        [0] * len(clouds) if matched_counts is None else matched_counts.tolist(),
        stage=stage,
        progress=progress,
    )
    return {name: np.array([row.pop(name) for row in rows]) for name in list(rows[0])}


def _family_sums(families: Mapping[str, Family], arrays: Arrays) -> dict[str, FamilySums]:
    return {name: FamilySums(*arrays[f"sums of {name}"].swapaxes(0, 1)) for name in families}


def _summarise_once(
    folder: Path, settings: str, plan: _Plan, cloud: Cloud, shuffle: Shuffle, n_matched: int
) -> Arrays:
    return cached(
        folder,
        lambda: digest([cloud.fingerprint(), settings, shuffle.keys, str(n_matched)]),
        partial(_summarise, plan, cloud, shuffle, n_matched),
    )


def _summarise(plan: _Plan, cloud: Cloud, shuffle: Shuffle, n_matched: int) -> Arrays:
    arrays: Arrays = {}
    edges = np.append(_RUNGS[cloud.n_rows > _RUNGS], cloud.n_rows)
    sums, start = np.zeros(()), 0
    for chunk in cloud.chunks():
        ranks = shuffle.ranks(start, start + len(chunk), cloud.n_rows)
        start += len(chunk)
        unmatched = (ranks >= n_matched).astype(np.intp)
        for name, family in plan.families.items():
            part = family.sums(chunk, unmatched, 2)
            arrays[f"sums of {name}"] = part + arrays.get(f"sums of {name}", 0)
        if plan.kernel is not None:
            shifts = np.maximum(np.frexp(ranks)[1] - 4, 0)
            units = 2 * (8 * shifts + (ranks >> shifts)) + unmatched
            sums = sums + plan.unit_sums(plan.kernel, chunk, units, 2 * (len(edges) - 1))
    arrays = {name: np.array([matched + rest, matched]) for name, (matched, rest) in arrays.items()}
    if plan.kernel is None:
        return arrays
    blocks, sizes = (sums[::2] + sums[1::2])[-_NOISE_BLOCKS:], np.diff(edges)[-_NOISE_BLOCKS:, None, None]
    offsets = blocks - sizes * (blocks.sum(axis=0) / sizes.sum())
    variances = (np.square(offsets) / sizes).sum(axis=0) / max(len(blocks) - 1, 1)
    means, matched_means = sums.sum(axis=0) / cloud.n_rows, sums[::2].sum(axis=0) / max(n_matched, 1)
    return arrays | Embeddings(means, variances / cloud.n_rows, matched_means)._asdict()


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
