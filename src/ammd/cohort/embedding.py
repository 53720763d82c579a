"""From clouds to one short vector each, in one pass."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ammd.cohort.cache import cached, digest
from ammd.cohort.passes import Progress, map_clouds
from ammd.data.clouds import Cloud
from ammd.data.shuffle import Shuffle
from ammd.kernel.definition import Kernel
from ammd.kernel.devices import UnitSums, summing_on

Cache = str | PathLike[str] | None

# A cloud's cells are put in random order and summed between these ranks, eight to each doubling. So one
# pass gives the embedding at every common count that a design may ask for, and the blocks give its noise.
_RUNGS = np.concatenate([np.arange(8), (np.arange(8, 16) << np.arange(45)[:, None]).ravel()])
_NOISE_BLOCKS = 24
_ONE_ORDER = Shuffle(np.arange(1, 5, dtype=np.uint64))


def rung_below(counts: np.ndarray | int) -> np.ndarray:
    """The largest number of cells, up to each count, at which an embedding is at hand."""
    return _RUNGS[np.searchsorted(_RUNGS, counts, side="right") - 1]


class Embeddings(NamedTuple):
    """Mean affinities, with shape (K, bands, R)."""

    means: np.ndarray
    noise: np.ndarray  # their variances, from the sampling of cells
    matched_means: np.ndarray  # the means over the first cells in the random order


def embed_clouds(
    kernel: Kernel,
    clouds: Sequence[Cloud],
    *,
    shuffles: Sequence[Shuffle] | None = None,
    matched_means: np.ndarray | None = None,
    progress: Progress | None = None,
    cache: Cache = None,
    device: str | None = None,
) -> Embeddings:
    """`matched_means` gives how many first cells of each cloud to average apart: a rung, or all."""
    settings = "" if cache is None else digest([*kernel.to_arrays().values(), str(device)])
    rows = map_clouds(
        partial(
            _embed, summing_on(device), kernel, None if cache is None else Path(cache).absolute(), settings
        ),
        clouds,
        shuffles or [_ONE_ORDER] * len(clouds),
        [0] * len(clouds) if matched_means is None else matched_means,
        stage="Embedding",
        progress=progress,
    )
    return Embeddings(*map(np.array, zip(*rows, strict=True)))


def _embed(
    unit_sums: UnitSums,
    kernel: Kernel,
    folder: Path | None,
    settings: str,
    cloud: Cloud,
    shuffle: Shuffle,
    head: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    edges = np.append(_RUNGS[cloud.n_rows > _RUNGS], cloud.n_rows)
    compute = partial(_block_sums, unit_sums, kernel, cloud, shuffle, edges)
    if folder is None:
        sums = compute()
    else:
        sums = cached(folder, lambda: digest([cloud.fingerprint(), settings, shuffle.keys]), compute)
    # Blocks are independent, so their means scatter by the variance of one cell over their size.
    blocks, sizes = sums[-_NOISE_BLOCKS:], np.diff(edges)[-_NOISE_BLOCKS:, None, None]
    offsets = blocks - sizes * (blocks.sum(axis=0, dtype=float) / sizes.sum())
    variances = (np.square(offsets) / sizes).sum(axis=0) / max(len(blocks) - 1, 1)
    return (
        sums.sum(axis=0, dtype=float) / cloud.n_rows,
        variances / cloud.n_rows,
        sums[: np.searchsorted(edges, head)].sum(axis=0, dtype=float) / max(head, 1),
    )


def _block_sums(
    unit_sums: UnitSums, kernel: Kernel, cloud: Cloud, shuffle: Shuffle, edges: np.ndarray
) -> np.ndarray:
    sums, start = np.zeros((len(edges) - 1, len(kernel.bands), len(kernel))), 0
    for chunk in cloud.chunks():
        ranks = shuffle.ranks(start, start + len(chunk), int(edges[-1]))
        # The inverse of the rungs' formula, from a rank's leading bits; a binary search is much slower.
        shifts = np.maximum(np.frexp(ranks)[1] - 4, 0)
        sums += unit_sums(kernel, chunk, 8 * shifts + (ranks >> shifts), len(sums))
        start += len(chunk)
    return sums.astype(np.float32)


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
