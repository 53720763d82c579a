"""A t or F statistic for many features under many relabellings, which unequal spread does not mislead.

The usual statistic pools the residuals of all units. That understates the error when a small group varies
more than a large one. So the variance here is the larger of the pooled one and the sandwich estimate (HC2,
which is Welch's for two groups). A sandwich that is `ratio` times the pooled variance rests on about
1 / ratio of the degrees of freedom, and the statistic is shrunk to match.

Among thousands of features, a few variable subjects will agree in some by chance, and there the sandwich is
too small. So it is also kept above the pooled variance times the ratio that the features show as a whole.

Three or more conditions within subjects bring a like danger. If each subject drifts its own way over the
visits, the residuals crowd into one contrast, and F rests on fewer degrees of freedom than it seems to.
The variance is then raised by how far the features as a whole do so.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np

from ammd.jit import jit

_BLOCK_VALUES = 1 << 17  # in one product of contrasts and features, so that it stays in the cache
_LEAST_FEATURES = 64
_LEAST_RESIDUAL = 1e-4  # of a feature's variance; below it, single precision leaves only rounding
_NO_VARIANCE = 1e-24
_TYPICAL_FEATURES = 1000  # from which the ratio of the whole is taken
_FEW_UNITS = 8  # a sandwich that rests on more than this needs less help from the other features


class Statistic:
    """Call it with contrasts of shape (relabellings, rank, units), for one row of statistics each.

    `residuals` has shape (responses, units, features), and `freedom` is what one response has left after
    the contrasts. `leverages` are the units' under the null hypothesis; None gives the pooled statistic.
    With `like`, the spread of the units is taken from that statistic's features, so the two can be compared.
    `subjects` has each unit's, where they give three conditions or more.
    """

    def __init__(
        self,
        residuals: np.ndarray,
        freedom: int,
        leverages: np.ndarray | None,
        floor: float | np.ndarray = 0.0,
        prior: float | np.ndarray = 0.0,
        prior_freedom: float = 0.0,
        like: Statistic | None = None,
        subjects: np.ndarray | None = None,
    ) -> None:
        totals = np.einsum("muf,muf->f", residuals, residuals)
        # Each feature is scaled to a sum of squares of 1. One that does not vary becomes 0.
        scales = 1 / np.where(totals > _NO_VARIANCE, totals, np.inf)
        self._residuals = (residuals * np.sqrt(scales)).astype(np.float32)
        self._squares = None if leverages is None else np.square(self._residuals).sum(axis=0)
        self._leverages = leverages
        self._freedom = len(residuals) * freedom + prior_freedom
        self._floors = np.maximum(floor * scales, _LEAST_RESIDUAL / self._freedom).astype(np.float32)
        self._totals = (1 + prior_freedom * prior * scales).astype(np.float32)
        self._residual_freedom, self._like = freedom, like
        self._same_subject = None if subjects is None else np.nonzero(subjects[:, None] == subjects)

    @cached_property
    def _gram(self) -> np.ndarray:
        """The products of the units' residuals over some features. Those under their floor count less."""
        if self._like is not None:
            return self._like._gram
        some = slice(None, None, len(self._floors) // _TYPICAL_FEATURES + 1)
        residuals = self._residuals[:, :, some] / np.sqrt(1.0 + self._freedom * self._floors[some])
        return (residuals @ residuals.mT).sum(axis=0, dtype=float)

    def __call__(self, contrasts: np.ndarray) -> np.ndarray:
        count, rank, n_units = contrasts.shape
        n_responses, _, n_features = self._residuals.shape
        flat = contrasts.reshape(-1, n_units).astype(np.float32)
        weights, corrections = self._sandwich_terms(contrasts)
        least = np.ones(count, np.float32)
        if weights is not None and corrections is not None:
            least[:] = self._least_ratios(contrasts, weights, corrections.reshape(contrasts.shape))
        if self._same_subject is not None:
            least *= self._crowding(contrasts, *self._same_subject)
        statistics = np.empty((count, n_features), np.float32)
        step = max(_LEAST_FEATURES, _BLOCK_VALUES // (len(flat) * n_responses))
        for start in range(0, n_features, step):
            block = slice(start, start + step)
            residuals = self._residuals[:, :, block]
            shape = n_responses, count, rank, residuals.shape[2]
            effects = (flat @ residuals).reshape(shape)
            explained = np.einsum("mbkf,mbkf->bf", effects, effects)
            if weights is None or corrections is None or self._squares is None:
                sandwich = np.zeros_like(explained)
            else:
                sandwich = weights @ self._squares[:, block]
                sandwich += np.einsum("mbkf,mbkf->bf", effects, (corrections @ residuals).reshape(shape))
            sizes = np.array([self._freedom, n_responses, rank], np.float32)
            _studentise(explained, sandwich, self._totals[block], self._floors[block], least, sizes)
            statistics[:, block] = explained
        return statistics

    def _least_ratios(
        self, contrasts: np.ndarray, weights: np.ndarray, corrections: np.ndarray
    ) -> np.ndarray:
        """For each relabelling, how many times the pooled variance any feature's is taken to be at least."""
        along = np.tensordot(contrasts, self._gram, 1)
        sandwich = weights @ np.diag(self._gram) + (along * corrections).sum(axis=(1, 2))
        pooled = np.trace(self._gram) - (along * contrasts).sum(axis=(1, 2))
        ratios = sandwich / np.maximum(pooled, 1e-9) * self._residual_freedom
        excess = np.maximum(ratios - 1, 0)
        units = weights.sum(axis=1) / np.maximum(np.square(weights).sum(axis=1), 1e-9)
        # Where one population varies, the features that ignore it dilute the excess, so its first unit counts
        # twice. benchmarks/designs/level.py measures the result.
        return 1 + (excess + np.minimum(excess, 1)) * _FEW_UNITS / np.maximum(units, _FEW_UNITS)

    def _crowding(self, contrasts: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """For each relabelling, the largest variance of a contrast among the subjects, over the mean."""
        along = np.tensordot(contrasts, self._gram, 1)
        along -= along @ contrasts.mT @ contrasts / 2
        left, right = contrasts[:, :, first], contrasts[:, :, second]
        fitted = (left * along[:, :, second] + along[:, :, first] * right).sum(axis=1)
        variances = np.linalg.eigvalsh((left * (self._gram[first, second] - fitted)[:, None]) @ right.mT)
        return np.maximum(variances[:, -1] / np.maximum(variances.mean(axis=1), 1e-12), 1)

    def _sandwich_terms(self, contrasts: np.ndarray) -> tuple[np.ndarray | None, np.ndarray | None]:
        """What to multiply by the squares and by the values; None where the sandwich is the pooled variance.

        With effects s = c y, the sandwich sum(w (y - c's)^2) is w y^2 + s' (c diag(w) c' c - 2 c diag(w)) y.
        """
        if self._leverages is None:
            return None, None
        weights = sandwich_weights(contrasts, self._leverages)
        if np.ptp(weights, axis=1).max() < 1e-9:
            return None, None
        weighted = contrasts * weights[:, None]
        corrections = weighted @ contrasts.mT @ contrasts - 2 * weighted
        return weights.astype(np.float32), corrections.reshape(-1, contrasts.shape[2]).astype(np.float32)


def sandwich_weights(contrasts: np.ndarray, leverages: np.ndarray) -> np.ndarray:
    """Each unit's weight in the mean variance of orthonormal contrasts, with shape (relabellings, units)."""
    shares = np.square(contrasts).sum(axis=1)
    spare = 1 - leverages - shares
    # A unit that is fitted exactly, such as a group of one, has no residual to weigh.
    return shares / contrasts.shape[1] / np.where(spare > 1e-6, spare, np.inf)


@jit
def _studentise(
    explained: np.ndarray,
    sandwich: np.ndarray,
    totals: np.ndarray,
    floors: np.ndarray,
    least: np.ndarray,
    sizes: np.ndarray,
) -> None:
    """Overwrite the explained sums of squares with the statistics."""
    one = np.float32(1)
    per_freedom, per_response, per_effect = one / sizes[0], one / sizes[1], one / (sizes[1] * sizes[2])
    for b in range(explained.shape[0]):
        for f in range(explained.shape[1]):
            pooled = max((totals[f] - explained[b, f]) * per_freedom, floors[f])
            variance = max(sandwich[b, f] * per_response, pooled * least[b])
            square = explained[b, f] * per_effect / variance
            # The normal score of t with n degrees of freedom is near t / (1 + t^2 / n)^(1/4).
            lost = (variance / pooled - one) * per_freedom
            explained[b, f] = np.sqrt(square / np.sqrt(one + square * lost))
