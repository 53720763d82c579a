"""How much a sample's mean features vary by chance, and its deviates: its gaps from the baseline's means,
on a scale on which each is about a standard normal.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from ammd.rows.baseline.features import Features

_RARE = 0.1  # a feature that varies less than this part of what it did in the pool is too rare to measure
_CLEAR = 3  # standard errors by which a stratum's own variance must stand out to be used
_LEAST_JUMP = 0.02  # in standard deviations; less would only add rounding error
_MOST_PRIOR_FREEDOM = 30
_TINY = 1e-20


class Summary(NamedTuple):
    """All that the null needs of some samples."""

    means: np.ndarray  # (samples, features)
    counts: np.ndarray  # (samples, strata): rows

    @property
    def sizes(self) -> np.ndarray:
        return self.counts.sum(axis=1)

    @property
    def mixes(self) -> np.ndarray:
        return self.counts / self.sizes[:, None]

    def part(self, chosen: np.ndarray) -> "Summary":
        return Summary(self.means[chosen], self.counts[chosen])


@dataclass(frozen=True, eq=False)
class RowVariation:
    """How each feature varies from row to row, within strata."""

    means: np.ndarray  # (strata, features)
    variances: np.ndarray  # (strata, features)
    counts: np.ndarray  # (strata,): the rows on which they were measured
    jumps: np.ndarray  # (2, features): how far the rows of a long tail stand out, downward and upward

    @classmethod
    def fit(
        cls, features: Features, points: np.ndarray, strata: np.ndarray, means: np.ndarray, pool: np.ndarray
    ) -> Self:
        """`pool` has the centred features of the rows that they were fitted to."""
        counts = np.bincount(strata, minlength=len(means))
        squares, fourths = np.zeros_like(means), np.zeros((2, means.shape[1]))
        for rows, table in features.of_rows(points):
            residuals = table - means[strata[rows]]
            squares += (strata[rows] == np.arange(len(means))[:, None]) @ np.square(residuals)
            fourths += _fourth_powers(residuals)
        pooled, fourths = squares.sum(axis=0) / (len(points) - len(means)), fourths / len(points)
        in_pool = np.square(pool).mean(axis=0)
        rare = pooled < _RARE * in_pool
        pooled[rare] = in_pool[rare]
        fourths[:, rare] = _fourth_powers(pool[:, rare].astype(np.float64)).sum(axis=0) / len(pool)
        pooled = np.maximum(pooled, _TINY)

        own = squares / (counts[:, None] - 1)
        errors = np.sqrt(np.maximum(fourths.sum(axis=0) - pooled**2, pooled**2) / counts[:, None])
        variances = np.where(np.abs(own - pooled) > _CLEAR * errors, np.maximum(own, _RARE * pooled), pooled)
        return cls(means, variances, counts, np.sqrt(_beyond_normal(fourths, pooled) / pooled))

    @property
    def pooled(self) -> np.ndarray:
        return self.counts @ self.variances / self.counts.sum()

    @property
    def freedom(self) -> int:
        return int(self.counts.sum()) - len(self.counts)

    def gaps(self, samples: Summary) -> np.ndarray:
        return samples.means - samples.mixes @ self.means

    def errors(self, samples: Summary) -> tuple[np.ndarray, np.ndarray]:
        """The variances of the samples' means, and of the baseline's means in the same mix of strata."""
        mixes = samples.mixes
        return mixes / samples.sizes[:, None] @ self.variances, mixes**2 / self.counts @ self.variances

    def deviates(self, samples: Summary) -> np.ndarray:
        """As if the variances were known."""
        gaps = self.gaps(samples)
        jumps = np.where(gaps > 0, self.jumps[1], self.jumps[0]) / samples.sizes[:, None]
        return signed_roots(gaps, *self.errors(samples), jumps)


@dataclass(frozen=True, eq=False)
class UnitVariation:
    """How much each feature's mean varies from unit to unit, beyond what their rows explain."""

    variances: np.ndarray  # (features,)
    fourths: np.ndarray  # (2, features): the fourth cumulants of the long tails, downward and upward
    uncertainties: np.ndarray  # (features,): the variance of the estimate in `variances`
    shared: np.ndarray  # (strata,): the part of a unit's variance that is left in the baseline's mean

    @classmethod
    def fit(cls, units: Summary, rows: RowVariation, features: Features) -> Self:
        """The features of one score borrow strength from each other."""
        groups = [own.ravel() for own in features.scores.positions]
        sizes, totals, noise = units.sizes, units.counts.sum(axis=0), rows.errors(units)[0]
        shares = units.counts / np.maximum(totals, 1)
        # A unit is part of the mean that it is compared with, and so looks nearer than a new one would.
        left = np.maximum(1 - (units.mixes * shares).sum(axis=1), 1e-6)
        gaps, freedom = rows.gaps(units), max(left.sum(), 1.0)
        dispersions, freedoms = _moderated((gaps**2 / noise).sum(axis=0) / freedom, freedom, groups)
        step = freedom / (left @ (1 / noise))  # the variance that adds 1 to the dispersion
        errors = np.maximum(dispersions, 1) * np.sqrt(2 / freedoms)
        # Units that happen to agree do not show that a much larger sample would agree with them too.
        variances = np.maximum(dispersions - 1, errors / 4) * step
        standard = gaps / np.sqrt((noise + variances) * left[:, None])
        fourths = _beyond_normal(_fourth_powers(standard) / len(sizes), 1) * variances**2
        return cls(variances, fourths, np.square(errors * step), np.square(shares).sum(axis=0))

    def deviates(self, samples: Summary, rows: RowVariation) -> np.ndarray:
        gaps, (own, baseline) = rows.gaps(samples), rows.errors(samples)
        fourths = np.square(np.where(gaps > 0, rows.jumps[1], rows.jumps[0]) / samples.sizes[:, None]) * own
        fourths += np.where(gaps > 0, self.fourths[1], self.fourths[0])
        own += self.variances
        baseline += (samples.mixes @ self.shared)[:, None] * self.variances
        roots = signed_roots(gaps, own, baseline, np.sqrt(fourths / own))
        return student_to_normal(roots, np.clip(2 * own**2 / self.uncertainties, 2, rows.freedom))


def signed_roots(gaps: np.ndarray, own: np.ndarray, baseline: np.ndarray, jumps: np.ndarray) -> np.ndarray:
    """Gaps between two means whose variances are `own` and `baseline`, as about standard normals.

    Each mean is taken for a Poisson count of rare rows, each of which moves the sample's by a jump, and this
    is the root of their likelihood ratio test. For small jumps it is the usual gap over its standard error.
    For large ones it allows for skew, and for a baseline that has seen only a few such rows.
    """
    spreads = np.sqrt(own)
    steps = np.maximum(jumps / spreads, _LEAST_JUMP)
    rises, parts = steps * np.abs(gaps) / spreads, 1 + own / baseline
    deviances = (1 + rises) * np.log1p(rises) - (parts + rises) * np.log1p(rises / parts)
    return np.copysign(np.sqrt(2 * np.maximum(deviances, 0)) / steps, gaps)


def student_to_normal(values: np.ndarray, freedom: np.ndarray | int) -> np.ndarray:
    """The normal values whose tails are those of Student's t, by Wallace's approximation."""
    return np.copysign(np.sqrt((freedom - 0.5) * np.log1p(np.square(values) / freedom)), values)


def _fourth_powers(residuals: np.ndarray) -> np.ndarray:
    """(2, features): summed over the negative residuals, and over the positive."""
    powers = np.square(np.square(residuals))
    upward = np.einsum("nf,nf->f", powers, residuals > 0)
    return np.array([np.maximum(powers.sum(axis=0) - upward, 0), upward])


def _beyond_normal(fourths: np.ndarray, variances: np.ndarray | float) -> np.ndarray:
    return np.maximum(fourths - 1.5 * np.square(variances), 0)


def _moderated(
    dispersions: np.ndarray, freedom: float, groups: Sequence[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Variances shrunk toward their group's, as far as they agree with it, and their degrees of freedom.

    This is Smyth's empirical Bayes estimate, with the prior's freedom found from the leading term alone.
    """
    from scipy.special import polygamma  # slow to import, and only units need it

    shrunk, freedoms = dispersions.copy(), np.full(len(dispersions), freedom)
    chance = polygamma(1, freedom / 2)
    for group in groups:
        live = group[dispersions[group] > 1e-6]
        if len(live) > 2:
            real = max(np.log(dispersions[live]).var(ddof=1) - chance, 1e-6)
            prior = min(2 / real, _MOST_PRIOR_FREEDOM, len(live) - 1)
            shrunk[live] = (freedom * dispersions[live] + prior * dispersions[live].mean()) / (
                freedom + prior
            )
            freedoms[live] += prior
    return shrunk, freedoms
