"""How a trained model reads a cloud."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np

from ammd.cohort.embedding.arrays import Arrays, prefixed, under
from ammd.cohort.embedding.kernel import CohortKernel, first_cells
from ammd.cohort.embedding.means import ONE_ORDER, Cache, embed_clouds
from ammd.cohort.embedding.passes import Progress, count_rows, map_clouds
from ammd.cohort.predictor.features import Features
from ammd.cohort.predictor.prediction import Reading
from ammd.cohort.predictor.profiles import Profiler
from ammd.data.clouds import Cloud
from ammd.geometry.gates.rules import Box, GateSet
from ammd.kernel.definition import Kernel

_CLOUDS_AT_ONCE = 64  # whose first cells are held in memory
_REGION_RIDGE = 0.1  # shares the credit among regions that overlap


class LinearScores(NamedTuple):
    """Log-probabilities up to a constant, an outcome, or a log hazard ratio."""

    broad_slopes: np.ndarray  # (features, scores)
    share_slopes: np.ndarray  # (R, scores)
    intercepts: np.ndarray  # (scores,)

    def __call__(self, broad: np.ndarray, log_shares: np.ndarray) -> np.ndarray:
        return broad.astype(float) @ self.broad_slopes + log_shares @ self.share_slopes + self.intercepts


@dataclass(frozen=True, eq=False)
class Scorer:
    features: Features
    scores: LinearScores
    regions: GateSet
    region_centres: np.ndarray  # (regions,): the training samples' mean root shares
    region_slopes: np.ndarray  # (regions, scores)

    @classmethod
    def explained_by(
        cls,
        features: Features,
        scores: LinearScores,
        regions: GateSet,
        shares: np.ndarray,
        fitted: np.ndarray,
    ) -> Scorer:
        """The scores use more than the regions. Each region gets the part that goes with its share."""
        centres, spreads = np.sqrt(shares).mean(axis=0), np.sqrt(shares).std(axis=0) + 1e-9
        x = (np.sqrt(shares) - centres) / spreads
        slopes = np.linalg.solve(x.T @ x + _REGION_RIDGE * len(x) * np.eye(x.shape[1]), x.T @ fitted)
        return cls(features, scores, regions, centres, slopes / spreads[:, None])

    def read(
        self,
        kernel: CohortKernel,
        clouds: Sequence[Cloud],
        progress: Progress | None,
        cache: Cache,
        device: str | None,
    ) -> Reading:
        counts = count_rows(clouds, progress)
        embeddings, sums = embed_clouds(
            kernel.kernel,
            clouds,
            {"regions": self.regions},
            sampling=kernel.sampling,
            progress=progress,
            cache=cache,
            device=device,
        )
        scores = []
        for start in range(0, len(clouds), _CLOUDS_AT_ONCE):
            rows = slice(start, start + _CLOUDS_AT_ONCE)
            size = len(clouds[rows])
            cells = map_clouds(first_cells, clouds[rows], [ONE_ORDER] * size, [self.features.n_cells] * size)
            scores.append(self.scores(*self.features.transform(cells, embeddings.only(rows))))
        shares = sums["regions"].all_cells / counts[:, None]
        parts = (np.sqrt(shares) - self.region_centres)[:, :, None] * self.region_slopes
        return Reading(embeddings, np.concatenate(scores), shares, parts)

    def to_arrays(self) -> Arrays:
        return {
            **prefixed("profiler", _own_arrays(self.features.profiler, but="kernel")),
            **prefixed("features", _own_arrays(self.features, but="profiler")),
            **prefixed("scores", self.scores._asdict()),
            **prefixed("gates", self.regions.to_arrays()),
            "region_centres": self.region_centres,
            "region_slopes": self.region_slopes,
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays, kernel: Kernel) -> Scorer:
        stored = under("features", arrays)
        profiler = Profiler(kernel, **under("profiler", arrays))
        features = Features(profiler, int(stored.pop("n_cells")), float(stored.pop("floor")), **stored)
        regions = GateSet.from_arrays(under("gates", arrays))
        profiler.check()
        _check_gates(regions, len(kernel.scales))
        scores = LinearScores(**under("scores", arrays))
        return cls(features, scores, regions, arrays["region_centres"], arrays["region_slopes"])


def _own_arrays(record: Features | Profiler, but: str) -> Arrays:
    return {
        field.name: np.asarray(getattr(record, field.name)) for field in fields(record) if field.name != but
    }


def _check_gates(regions: GateSet, width: int) -> None:
    """Compiled loops trust their indices, so those from a file are checked first."""
    for gate in regions.gates:
        if isinstance(gate, Box):
            fits = len(gate.columns) == len(gate.lows) and all(0 <= column < width for column in gate.columns)
        else:
            fits = gate.centre.shape == (width,) and gate.covariance.shape == (width, width)
        if not fits:
            raise ValueError("a region does not fit the markers")
