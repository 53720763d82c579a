"""The steps of every test of rows: choose the units, fit features, sum them, score, and permute."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ammd.data.clouds import Cloud
from ammd.rows import classical
from ammd.rows.blocks import Blocks
from ammd.rows.feature_set import FeatureSet, pool_size
from ammd.rows.one_kernel import OneKernel
from ammd.rows.scores import TIE_TOLERANCE, ScoreSet, energies
from ammd.rows.series import Stretches
from ammd.rows.settings import CLASSICAL, Settings
from ammd.stats.fusion import Fusion
from ammd.stats.permutation import Relabellings, pvalue

_NO_EVIDENCE = -1e9


@dataclass(frozen=True, eq=False)
class BlockSums:
    """The samples as the fitted features see them. The tables are by family."""

    fitted: FeatureSet | OneKernel
    blocks: Blocks
    centred: dict[str, np.ndarray]  # (units, sums)
    means: dict[str, np.ndarray]  # (samples, sums)
    scores: ScoreSet
    features: np.ndarray  # (units, features): whitened

    @classmethod
    def of(cls, fitted: FeatureSet | OneKernel, clouds: Sequence[Cloud], blocks: Blocks) -> "BlockSums":
        sums = blocks.sums(clouds, fitted.sums)
        centred = {name: blocks.centred(table) for name, table in sums.items()}
        means = {name: blocks.means(table) for name, table in sums.items()}
        scores = fitted.scores({name: table[: blocks.n_blocks] for name, table in centred.items()})
        if isinstance(fitted, FeatureSet):
            return cls(fitted, blocks, centred, means, scores, scores.features(centred))
        fitted.check_reached(means)
        # The paper's statistics are not whitened, and may be too small for single precision.
        return cls(fitted, blocks, centred, means, scores, scores.features(centred, np.float64))

    @property
    def n_contrasts(self) -> int:
        return len(self.blocks.contrasts)

    def energies(self, orders: np.ndarray) -> np.ndarray:
        """(features, labellings), for a batch of orders."""
        return energies(self.features, self.blocks.contrasts.astype(self.features.dtype).take(orders, axis=1))

    def measure(self, orders: np.ndarray) -> np.ndarray:
        """(labellings, scores), for a batch of orders."""
        return self.scores.of(self.energies(orders), self.n_contrasts)

    def observed(self) -> list[np.ndarray]:
        """The energies of each score's groups under the true labels, with shape (groups, 1)."""
        return self.scores.by_group(self.energies(np.arange(len(self.features))[None]))


class Fused(NamedTuple):
    sums: BlockSums
    fusion: Fusion

    def evidence(self) -> np.ndarray:
        """Each score's part in the observed statistic, with a sparse one cut down to its strongest group.

        Summed, its groups would take the credit for any strong difference that is spread over them all.
        """
        alone = [
            own.sum() if score.chance is None else score.log_odds(own, self.sums.n_contrasts).max()
            for score, own in zip(self.sums.scores.scores, self.sums.observed(), strict=True)
        ]
        # A score that never varies says nothing, whatever its weight.
        return np.where(self.fusion.slopes > 0, self.fusion.evidence(np.array(alone)), _NO_EVIDENCE)


class Outcome(NamedTuple):
    statistics: np.ndarray  # under each relabelling, the observed one first
    pvalue: float
    scale: str  # in words, where the evidence is strongest
    blocks: Blocks
    relabellings: Relabellings
    fused: Fused | None  # the classical methods have no features


def run(clouds: Sequence[Cloud], settings: Settings, rng: np.random.Generator) -> Outcome:
    """Test clouds that have been prepared."""
    blocks = _choose_blocks(clouds, settings, rng)
    relabellings = blocks.relabellings(settings.n_permutations, rng)
    if settings.method in CLASSICAL:
        statistic, scale = classical.statistic(clouds, blocks, settings, rng)
        statistics = relabellings.evaluate(statistic)
        return Outcome(statistics, pvalue(statistics), scale, blocks, relabellings, None)

    fitted: FeatureSet | OneKernel
    if settings.uses_all_families:
        fitted = FeatureSet.fit(blocks.pool(clouds, pool_size(clouds), rng), clouds[0].kinds, rng)
    else:
        fitted = OneKernel.fit(clouds, blocks, settings, rng)
    sums = BlockSums.of(fitted, clouds, blocks)
    values = relabellings.evaluate(sums.measure)
    fused = Fused(sums, Fusion.fit(values, sums.scores.weights))
    statistics = fused.fusion(values)
    scale = sums.scores.scores[int(fused.evidence().argmax())].name
    return Outcome(
        statistics, pvalue(statistics, tolerance=TIE_TOLERANCE), scale, blocks, relabellings, fused
    )


def _choose_blocks(clouds: Sequence[Cloud], settings: Settings, rng: np.random.Generator) -> Blocks:
    if not settings.in_order:
        return Blocks.random(clouds, rng)
    overlap = max(settings.lags, default=0)
    return Stretches.chosen(clouds, settings.block_length, settings.period or 1, overlap, rng)
