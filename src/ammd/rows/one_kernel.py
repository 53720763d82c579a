"""The features of one kernel, which the user gives, chooses or drives by a model.

They give the plain and spectral statistics of Cheng, Cloninger and Coifman, or whitened scores to fuse.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ammd.data.clouds import Cloud
from ammd.data.pool import uniform_rows
from ammd.errors import InputError
from ammd.geometry.choice import choose_kernel
from ammd.geometry.gradients import GradientKernel
from ammd.geometry.whitening import smooth_whitener
from ammd.kernel.compiled import affinities, unit_sums
from ammd.kernel.definition import Kernel
from ammd.rows.blocks import Blocks
from ammd.rows.scores import Score, ScoreSet
from ammd.rows.settings import Settings

FAMILY = "kernel"
_POOL_ROWS = 4096
_SPECTRAL_CUT = 16
_RIDGES = {"leading": 0.15, "fine": 0.005}
_OUTPUT_WEIGHT = 12  # beside a weight of 1 for each of the kernel's own scores


@dataclass(frozen=True, eq=False)
class OneKernel:
    kernel: Kernel
    weights: np.ndarray  # (R,)
    statistic: Score | None  # the paper's plain or spectral one; None for whitened scores
    driven: GradientKernel | None

    @classmethod
    def fit(
        cls, clouds: Sequence[Cloud], blocks: Blocks, settings: Settings, rng: np.random.Generator
    ) -> Self:
        """A model in the settings must by now be a `FeatureMap`."""
        driven = None if settings.model is None else GradientKernel.fit(settings.model, clouds, rng)
        references = driven.kernel if driven else settings.references
        kernel, weights = choose_kernel(clouds, references, settings.covariances, settings.n_references, rng)
        # These turn an energy into a weighted, squared difference of means.
        scales = np.sqrt(weights * np.sum(1 / blocks.rows) / (len(blocks.rows) - 1))
        every, statistic = np.arange(len(kernel)), None
        if settings.method == "plain":
            statistic = Score("the kernel's own width", every[:, None], scales[:, None, None])
        elif settings.method == "spectral":
            pooled = affinities(kernel, uniform_rows(clouds, _POOL_ROWS, rng))[:, 0] * np.sqrt(weights)
            matrix = scales[:, None] * _spectral_axes(pooled.T @ pooled * (blocks.rows.sum() / len(pooled)))
            statistic = Score("the kernel's leading components", every[None], matrix[None])
        return cls(kernel, weights, statistic, driven)

    def sums(self, points: np.ndarray, units: np.ndarray, n_units: int) -> dict[str, np.ndarray]:
        return {FAMILY: unit_sums(self.kernel, points, units, n_units)[:, 0]}

    def scores(self, centred: dict[str, np.ndarray]) -> ScoreSet:
        sums, every = centred[FAMILY], np.arange(len(self.kernel))[None]
        if self.statistic is not None:
            return ScoreSet([FAMILY], [self.statistic], np.ones(1))
        scales = np.sqrt(self.weights) / max(np.abs(sums * np.sqrt(self.weights)).max(), 1e-300)
        scores, weights = [], []
        for name, ridge in _RIDGES.items():
            matrix = scales[:, None] * smooth_whitener(sums * scales, ridge)
            scores.append(Score(f"the kernel's {name} components", every, matrix[None]))
            weights.append(1)
        if self.driven:
            # The output itself would not do: a model that was trained on one sample knows its rows by heart.
            imitation = self.driven.imitation
            matrix = imitation @ smooth_whitener(sums @ imitation, 0.01)
            scores.append(Score("the model's output", every, matrix[None]))
            weights.append(_OUTPUT_WEIGHT)
        return ScoreSet([FAMILY] * len(scores), scores, np.array(weights))

    def check_reached(self, means: dict[str, np.ndarray]) -> None:
        if not means[FAMILY].any():
            raise InputError("No row is near any reference. Check the units of references and covariances.")


def _spectral_axes(products: np.ndarray) -> np.ndarray:
    """The leading singular directions of the pooled affinities, under the paper's smooth cut."""
    squares, vectors = (part[..., ::-1] for part in np.linalg.eigh(products))
    ranks = np.flatnonzero(squares > 1e-12 * squares[0])[: 3 * _SPECTRAL_CUT]
    if not len(ranks):
        return np.zeros((len(products), 1))
    cut = 1 / (1 + np.exp(2 * (ranks + 1 - _SPECTRAL_CUT)))
    return vectors[:, ranks] * np.sqrt(cut / squares[ranks])
