"""How a model of format 1 reads a cloud. Its predictions depend on every detail here, so none may change."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from ammd.cohort.embedding.arrays import Arrays, prefixed
from ammd.cohort.embedding.cache import cached, digest
from ammd.cohort.embedding.fitting import SHARES
from ammd.cohort.embedding.kernel import CohortKernel
from ammd.cohort.embedding.means import ONE_ORDER, Cache, Embeddings
from ammd.cohort.embedding.passes import Progress, map_clouds
from ammd.cohort.predictor.features import log_embeddings
from ammd.cohort.predictor.prediction import Reading
from ammd.data.clouds import Cloud
from ammd.kernel.definition import Kernel
from ammd.kernel.devices import summing_on

# The cells are summed in blocks between these ranks, and the scatter of the last blocks gives the noise.
_EDGES = np.concatenate([np.arange(8), (np.arange(8, 16) << np.arange(45)[:, None]).ravel()])
_NOISE_BLOCKS = 24


@dataclass(frozen=True, eq=False)
class FormatOneScorer:
    """Scores that are linear in the log embedding. Its regions share out the references."""

    floor: float
    regions: np.ndarray  # (regions, R)
    centre: np.ndarray  # (bands, R)
    slopes: np.ndarray  # (bands, R, classes)
    intercepts: np.ndarray  # (classes,)

    def read(
        self,
        kernel: CohortKernel,
        clouds: Sequence[Cloud],
        progress: Progress | None,
        cache: Cache,
        device: str | None,
    ) -> Reading:
        embeddings = _embed_in_blocks(kernel.kernel, clouds, progress, cache, device)
        terms = np.einsum("kbr,brc->krc", log_embeddings(embeddings, self.floor) - self.centre, self.slopes)
        shares = embeddings.means[:, SHARES] @ self.regions.T
        return Reading(embeddings, terms.sum(axis=1) + self.intercepts, shares, self.regions @ terms)

    def to_arrays(self) -> Arrays:
        rule = {"centre": self.centre, "slopes": self.slopes, "intercepts": self.intercepts}
        return {**prefixed("rule", rule), "regions": self.regions}


def _embed_in_blocks(
    kernel: Kernel, clouds: Sequence[Cloud], progress: Progress | None, cache: Cache, device: str | None
) -> Embeddings:
    summing_on(device)
    task = partial(_embed, kernel, device)
    if cache is not None:
        settings = digest(["format 1", str(device), *kernel.to_arrays().values()])
        task = partial(_embed_once, Path(cache).absolute(), settings, kernel, device)
    rows = map_clouds(task, clouds, stage="Embedding", progress=progress)
    means, noise = (np.array([row[name] for row in rows]) for name in ("means", "noise"))
    return Embeddings(means, noise, means)


def _embed_once(folder: Path, settings: str, kernel: Kernel, device: str | None, cloud: Cloud) -> Arrays:
    def compute(missing: list[str]) -> dict[str, Arrays]:
        return {"kernel": _embed(kernel, device, cloud)}

    return cached(folder, cloud.fingerprint, {"kernel": settings}, compute)["kernel"]


def _embed(kernel: Kernel, device: str | None, cloud: Cloud) -> Arrays:
    edges, unit_sums = np.append(_EDGES[cloud.n_rows > _EDGES], cloud.n_rows), summing_on(device)
    sums, start = np.zeros((len(edges) - 1, len(kernel.bands), len(kernel))), 0
    for chunk in cloud.chunks():
        ranks = ONE_ORDER.ranks(start, start + len(chunk), cloud.n_rows)
        sums += unit_sums(kernel, chunk, np.searchsorted(edges, ranks, side="right") - 1, len(sums))
        start += len(chunk)
    sums = sums.astype(np.float32)
    blocks, sizes = sums[-_NOISE_BLOCKS:], np.diff(edges)[-_NOISE_BLOCKS:, None, None]
    offsets = blocks - sizes * (blocks.sum(axis=0, dtype=float) / sizes.sum())
    variances = (np.square(offsets) / sizes).sum(axis=0) / max(len(blocks) - 1, 1)
    return {"means": sums.sum(axis=0, dtype=float) / cloud.n_rows, "noise": variances / cloud.n_rows}
