"""The null law of a test's statistic once the sums of its blocks are Gaussian."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ammd.parallel import single_threaded_blas
from ammd.rows.pipeline import Fused
from ammd.rows.scores import TIE_TOLERANCE, ScoreSet, energies
from ammd.stats import permutation
from ammd.stats.chisquare import WeightedChiSquare
from ammd.stats.fusion import Fusion
from ammd.stats.splitting import relabelled_tail
from ammd.words import DEEPEST_PVALUE

_BATCHES = 3
_CONTRASTS_PER_BATCH = 1000
_LEAST = 1e-300
_MOST_WALKED_SAMPLES = 5


@single_threaded_blas()
def limit_pvalue(fused: Fused, statistic: float, null: np.ndarray) -> float:
    """The limit law's chance of the statistic, but no less than that of the observed labelling itself.

    In small or very unequal samples the law is far too cautious, which the `null` statistics reveal. The
    tail is then followed through the relabellings themselves.
    """
    law, blocks = LimitLaw.of(fused), fused.sums.blocks
    counts = blocks.counts
    log_labellings = math.lgamma(counts.sum() + 1) - sum(math.lgamma(count + 1) for count in counts)
    renamings = math.prod(map(math.factorial, np.unique(blocks.rows, return_counts=True)[1]))
    floor = max(_LEAST, math.exp(math.log(renamings) - log_labellings))
    pvalue, excess = max(floor, law.sf(statistic)), 1.0
    if 2 * counts.min() < counts.sum():
        excess = _excess_variance(law.features, counts, math.sqrt(-2 * math.log(min(pvalue, 0.5))))
    if excess > 1.02:
        pvalue = max(floor, replace(law, features=law.features * excess**0.5).sf(statistic))
    if pvalue <= DEEPEST_PVALUE or (excess < 1.1 and law.sf(float(np.quantile(null, 0.99))) < 0.02):
        return pvalue
    if len(counts) > _MOST_WALKED_SAMPLES:  # where a walk would take far longer than the test
        return min(pvalue, permutation.pvalue(np.append(statistic, null), tolerance=TIE_TOLERANCE))
    return relabelled_tail(
        lambda orders: fused.fusion(fused.sums.measure(orders)),
        blocks.strata,
        statistic,
        max(floor, DEEPEST_PVALUE),
        np.random.default_rng(0),
    )


class _Tilts(NamedTuple):
    """Ways to reach the tail. Each stretches the contrasts that load one group of features."""

    groups: np.ndarray  # (G, m) positions of features
    axes: np.ndarray  # (G, units, k): the principal contrasts of each group
    stretches: np.ndarray  # (G, k): of their variances
    tilts: np.ndarray  # (G,)
    targets: np.ndarray  # (G,): the group's energy that gives the statistic, roughly


@dataclass(frozen=True, eq=False)
class LimitLaw:
    """The features' contrasts are `features.T @ z`, where z has a standard normal for each unit.

    For several scores z is then given its mean length. Their features were whitened on these same units,
    which takes that part of the variation away, however many rows the units hold.
    """

    features: np.ndarray
    scores: ScoreSet
    fusion: Fusion
    n_contrasts: int

    @classmethod
    def of(cls, fused: Fused) -> "LimitLaw":
        blocks = fused.sums.features[: fused.sums.blocks.n_blocks].astype(np.float64)
        blocks = (blocks - blocks.mean(axis=0)) / np.sqrt(len(blocks) - 1)
        return cls(blocks, fused.sums.scores, fused.fusion, fused.sums.n_contrasts)

    @property
    def size(self) -> int:
        return self.n_contrasts * len(self.features)

    def sf(self, statistic: float) -> float:
        """A weighted chi-square for one score. For several, importance sampling from a mixture of tilts."""
        if len(self.scores.scores) == 1 and self.scores.scores[0].chance is None:
            variances = self._axes(self.scores.positions[0].reshape(1, -1))[0]
            return WeightedChiSquare(np.tile(variances[0], self.n_contrasts)).sf(statistic)
        if not (ways := self._ways(statistic)):
            return 1.0
        rng, single = np.random.default_rng(0), self.features.astype(np.float32)
        rarity = np.concatenate([self._log_ratios(way, way.targets) for way in ways])
        likely = np.exp((rarity.min() - rarity) / 2)
        even = np.concatenate([np.full(len(way.tilts), 1 / len(way.tilts) / len(ways)) for way in ways])
        shares, total = 0.7 * likely / likely.sum() + 0.3 * even, 0.0
        batch = max(100, _CONTRASTS_PER_BATCH // self.n_contrasts)
        for _ in range(_BATCHES):
            table = energies(single, self._draw(ways, rng.choice(len(shares), batch, p=shares), rng))
            beyond = table[:, self.fusion(self.scores.of(table, self.n_contrasts)) >= statistic].astype(
                np.float64
            )
            logs = np.hstack([self._log_ratios(way, beyond[way.groups].sum(axis=1).T) for way in ways])
            top = logs.max(axis=1)
            total += np.sum(np.exp(-top) / (np.exp(logs - top[:, None]) @ shares))
        return min(1.0, float(total / (_BATCHES * batch)))

    def _ways(self, statistic: float) -> list[_Tilts]:
        ways, (origins, slopes, log_weights) = [], self.fusion
        for index in np.flatnonzero((slopes > 0) & np.isfinite(log_weights)).tolist():
            score, positions = self.scores.scores[index], self.scores.positions[index]
            needed = origins[index] + (statistic - log_weights[index]) / slopes[index]
            if score.chance is None:
                ways.append(self._tilts(positions.reshape(1, -1), np.array([needed])))
                continue
            # A sparse score gets there by one group, or by all of them together.
            empty = np.zeros((len(positions), 1))
            base = score.log_odds(empty, self.n_contrasts)[:, 0]
            rate = score.log_odds(empty + 1, self.n_contrasts)[0, 0] - base[0]
            usual = score.of(empty + self.n_contrasts * positions.shape[1], self.n_contrasts)[0]
            ways.append(self._tilts(positions, (needed - usual - base) / rate))
            together = np.log(np.expm1(np.clip(needed / len(base), 1e-9, 700))) - base
            ways.append(self._tilts(positions.reshape(1, -1), np.array([together.sum() / rate])))
        return ways

    def _tilts(self, groups: np.ndarray, targets: np.ndarray) -> _Tilts:
        """The tilts at which the groups' typical energies are their targets, by bisecting all at once."""
        variances, axes = self._axes(groups)
        top = np.maximum(variances.max(axis=1), 1e-12)
        low, high = np.zeros(len(top)), np.full(len(top), 11.0)  # logarithms of the greatest stretch
        for _ in range(16):
            middle = (low + high) / 2
            tilts = -np.expm1(-middle) / (2 * top)
            stretches = 1 / (1 - 2 * tilts[:, None] * variances)
            lengths = len(self.features) + (stretches - 1).sum(axis=1)
            enough = self.size * np.vecdot(variances, stretches) / lengths > targets
            low, high = np.where(enough, low, middle), np.where(enough, middle, high)
        return _Tilts(groups, axes, stretches, tilts, np.clip(targets, 0, self.size * top))

    def _log_ratios(self, way: _Tilts, energy: np.ndarray) -> np.ndarray:
        """The tilted density of a direction with this energy, over the even one."""
        left = np.maximum(1 - 2 * way.tilts * energy / self.size, 1 / way.stretches.max(axis=1))
        return -(self.n_contrasts * np.log(way.stretches).sum(axis=1) + self.size * np.log(left)) / 2

    def _axes(self, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        parts = self.features[:, groups].transpose(1, 0, 2)
        if parts.shape[2] >= parts.shape[1]:
            variances, axes = np.linalg.eigh(parts @ parts.mT)
            return np.maximum(variances, 0), axes
        variances, turns = np.linalg.eigh(parts.mT @ parts)
        real = variances > 1e-12 * variances[:, -1:]
        return variances * real, parts @ turns / np.sqrt(np.where(real, variances, np.inf))[:, None]

    def _draw(self, ways: list[_Tilts], picks: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        normals = rng.standard_normal((self.n_contrasts, len(picks), len(self.features)), np.float32)
        start = 0
        for way in ways:
            for group in np.unique(picks[(picks >= start) & (picks < start + len(way.tilts))]) - start:
                chosen, axes = picks == start + group, way.axes[group]
                normals[:, chosen] += (normals[:, chosen] @ axes * (way.stretches[group] ** 0.5 - 1)) @ axes.T
            start += len(way.tilts)
        return normals / np.sqrt(np.square(normals).mean(axis=(0, 2), keepdims=True))


def _excess_variance(features: np.ndarray, counts: np.ndarray, depth: float) -> float:
    """How much wider a Gaussian must be to cover every feature's relabelled tail, `depth` deviations out.

    Two equal samples need no allowance. Otherwise a skewed feature has a tail like Poisson's.
    """
    share = counts.min() / counts.sum()
    lengths = np.linalg.norm(features, axis=0) * math.sqrt(share * (1 - share))
    unit, widest = features[:, lengths > 0] / lengths[lengths > 0], 1.0
    for tilt in (depth, -depth, depth / 3, -depth / 3):
        cumulants = np.logaddexp(math.log1p(-share), math.log(share) + tilt * unit).sum(axis=0)
        widest = max(widest, 2 * cumulants.max(initial=0) / tilt**2)
    return widest
