"""The null law of a test's statistic when the contrasts of its features are jointly Gaussian."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ammd.inference.chisquare import WeightedChiSquare
from ammd.inference.scores import Battery, Fusion, Score, energies
from ammd.parallel import single_threaded_blas

_DRAWS = 4000
_BATCH = 1000
_LEAST = 1e-300


@single_threaded_blas()
def limit_pvalue(battery: Battery, fusion: Fusion, statistic: float) -> float:
    """The limit law's chance of the statistic, but no less than that of the observed labelling itself."""
    law, counts = LimitLaw.of(battery, fusion), battery.units.counts
    pvalue = law.sf(statistic)
    if len(set(counts)) > 1 and (excess := _excess_variance(law.features, counts, pvalue)) > 1.02:
        pvalue = replace(law, features=law.features * excess**0.5).sf(statistic)
    log_labellings = math.lgamma(counts.sum() + 1) - sum(math.lgamma(count + 1) for count in counts)
    renamings = math.prod(map(math.factorial, np.unique(battery.units.rows, return_counts=True)[1]))
    return min(1.0, max(pvalue, _LEAST, math.exp(math.log(renamings) - log_labellings)))


class _Tilts(NamedTuple):
    """Ways to reach the tail. Each inflates the sum of one group of energies, by an exponential tilt."""

    groups: np.ndarray  # (G, m) positions of features
    variances: np.ndarray  # (G, k): the eigenvalues of each group's covariance
    axes: np.ndarray  # (G, units, k): the contrasts that they belong to
    tilts: np.ndarray  # (G,)
    cumulants: np.ndarray  # (G,)
    log_reach: np.ndarray  # (G,): Chernoff's bound on the chance that the group alone gives the statistic


@dataclass(frozen=True, eq=False)
class LimitLaw:
    """A contrast is `features.T @ z`, where z has an independent standard normal for each unit."""

    features: np.ndarray
    scores: list[Score]
    fusion: Fusion
    n_contrasts: int

    @classmethod
    def of(cls, battery: Battery, fusion: Fusion) -> "LimitLaw":
        blocks = battery.features[: battery.units.n_blocks].astype(np.float64)
        blocks = (blocks - blocks.mean(axis=0)) / np.sqrt(len(blocks) - 1)
        return cls(blocks, list(battery.scores), fusion, len(battery.units.contrasts))

    def statistics(self, table: np.ndarray) -> np.ndarray:
        """The statistic for each column of (features, draws) energies."""
        values = [score.of(table, self.n_contrasts) for score in self.scores]
        return self.fusion(np.column_stack(values).astype(np.float64))

    def sf(self, statistic: float) -> float:
        """Exact for one score. For several, by importance sampling from a mixture of tilted laws."""
        if len(self.scores) == 1 and self.scores[0].chance is None:
            return self._law(self._axes(self.scores[0].features[None])[0][0]).sf(statistic)
        ways = self._ways(statistic)
        if not ways:
            return 1.0
        rng, single = np.random.default_rng(0), self.features.astype(np.float32)
        log_reach = np.concatenate([way.log_reach for way in ways])
        likely = np.exp((log_reach - log_reach.max()) / 2)
        even = np.concatenate([np.full(len(way.tilts), 1 / len(way.tilts) / len(ways)) for way in ways])
        shares = 0.7 * likely / likely.sum() + 0.3 * even
        total = 0.0
        for _ in range(_DRAWS // _BATCH):
            picks = rng.choice(len(shares), _BATCH, p=shares)
            table = energies(single, self._draw(ways, picks, rng))
            beyond = table[:, self.statistics(table) >= statistic].astype(np.float64)
            ratios = [way.tilts * beyond[way.groups].sum(axis=1).T - way.cumulants for way in ways]
            logs = np.hstack(ratios) + np.log(shares)
            top = logs.max(axis=1)
            total += np.sum(np.exp(-top) / np.exp(logs - top[:, None]).sum(axis=1))
        return min(1.0, float(total / _DRAWS))

    def _ways(self, statistic: float) -> list[_Tilts]:
        ways, (origins, slopes, log_weights) = [], self.fusion
        for index in np.flatnonzero((slopes > 0) & np.isfinite(log_weights)):
            score, needed = (
                self.scores[index],
                origins[index] + (statistic - log_weights[index]) / slopes[index],
            )
            if score.chance is None:
                ways.append(self._tilts(score.features[None], np.array([needed])))
                continue
            # A sparse score gets there by one group, or by all of them together.
            empty = np.zeros((self.features.shape[1], 1))
            base = score.log_odds(empty, self.n_contrasts)[:, 0]
            rate = (score.log_odds(empty + 1, self.n_contrasts)[0, 0] - base[0]) / score.features.shape[1]
            usual = score.of(empty + self.n_contrasts, self.n_contrasts)[0]
            ways.append(self._tilts(score.features, (needed - usual - base) / rate))
            together = np.log(np.expm1(min(max(needed, 1e-9) / len(base), 700))) - base
            ways.append(self._tilts(score.features.reshape(1, -1), np.array([together.sum() / rate])))
        return ways

    def _tilts(self, groups: np.ndarray, targets: np.ndarray) -> _Tilts:
        variances, axes = self._axes(groups)
        # Any tilt keeps the estimate unbiased, so small groups take that of equal eigenvalues.
        top = np.maximum(variances.max(axis=1), 1e-12)
        tilts = (1 - self.n_contrasts * variances.sum(axis=1) / np.maximum(targets, 1e-12)) / (2 * top)
        if len(groups) == 1 and variances.any():
            tilts[0] = self._law(variances[0]).tilt(targets[0])
        tilts = np.clip(tilts, 0, 0.49999 / top) * variances.any(axis=1)
        cumulants = -self.n_contrasts / 2 * np.log1p(-2 * tilts[:, None] * variances).sum(axis=1)
        log_reach = np.where(variances.any(axis=1), cumulants - tilts * targets, -1e9)
        return _Tilts(groups, variances, axes, tilts, cumulants, log_reach)

    def _axes(self, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        parts = self.features[:, groups].transpose(1, 0, 2)
        if parts.shape[2] >= parts.shape[1]:
            variances, axes = np.linalg.eigh(parts @ parts.mT)
            return np.maximum(variances, 0), axes
        variances, turns = np.linalg.eigh(parts.mT @ parts)
        real = variances > 1e-12 * variances[:, -1:]
        return variances * real, parts @ turns / np.sqrt(np.where(real, variances, np.inf))[:, None]

    def _law(self, variances: np.ndarray) -> WeightedChiSquare:
        return WeightedChiSquare(np.tile(variances, self.n_contrasts))

    def _draw(self, ways: list[_Tilts], picks: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        normals = rng.standard_normal((self.n_contrasts, len(picks), len(self.features)), np.float32)
        start = 0
        for way in ways:
            for group in np.unique(picks[(picks >= start) & (picks < start + len(way.tilts))]) - start:
                growth = (1 - 2 * way.tilts[group] * way.variances[group]) ** -0.5 - 1
                chosen, axes = picks == start + group, way.axes[group]
                normals[:, chosen] += (normals[:, chosen] @ axes * growth) @ axes.T
            start += len(way.tilts)
        return normals


def _excess_variance(features: np.ndarray, counts: np.ndarray, pvalue: float) -> float:
    """How much wider a Gaussian must be to cover every feature's relabelled tail, as deep as `pvalue`.

    Equal samples need no allowance. With unequal ones, a skewed feature has a tail like Poisson's.
    """
    share, depth = counts.min() / counts.sum(), math.sqrt(-2 * math.log(min(max(pvalue, _LEAST), 0.5)))
    lengths = np.linalg.norm(features, axis=0) * math.sqrt(share * (1 - share))
    unit, widest = features[:, lengths > 0] / lengths[lengths > 0], 1.0
    for tilt in (depth, -depth, depth / 3, -depth / 3):
        cumulants = np.logaddexp(math.log1p(-share), math.log(share) + tilt * unit).sum(axis=0)
        widest = max(widest, 2 * cumulants.max(initial=0) / tilt**2)
    return widest
