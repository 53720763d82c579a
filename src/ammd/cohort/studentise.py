"""A t or F statistic for many features under many relabellings, which unequal spread does not mislead.

The usual statistic pools the residuals of all units. That understates the error when a small group varies
more than a large one. So the variance here is the larger of the pooled one and the sandwich estimate (HC2,
which is Welch's for two groups). A sandwich that is `ratio` times the pooled variance rests on about
1 / ratio of the degrees of freedom, and the statistic is shrunk to match.
"""

from __future__ import annotations

import numpy as np

from ammd.jit import jit

_BLOCK_VALUES = 1 << 17  # in one product of contrasts and features, so that it stays in the cache
_LEAST_FEATURES = 64
_LEAST_RESIDUAL = 1e-4  # of a feature's variance; below it, single precision leaves only rounding
_NO_VARIANCE = 1e-24


class Statistic:
    """Call it with contrasts of shape (relabellings, rank, units), for one row of statistics each.

    `residuals` has shape (responses, units, features), and `freedom` is what one response has left after
    the contrasts. `leverages` are the units' under the null hypothesis; None gives the pooled statistic.
    """

    def __init__(
        self,
        residuals: np.ndarray,
        freedom: int,
        leverages: np.ndarray | None,
        floor: float | np.ndarray = 0.0,
        prior: float | np.ndarray = 0.0,
        prior_freedom: float = 0.0,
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

    def __call__(self, contrasts: np.ndarray) -> np.ndarray:
        count, rank, n_units = contrasts.shape
        n_responses, _, n_features = self._residuals.shape
        flat = contrasts.reshape(-1, n_units).astype(np.float32)
        weights, corrections = self._sandwich_terms(contrasts)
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
            _studentise(explained, sandwich, self._totals[block], self._floors[block], sizes)
            statistics[:, block] = explained
        return statistics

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
    explained: np.ndarray, sandwich: np.ndarray, totals: np.ndarray, floors: np.ndarray, sizes: np.ndarray
) -> None:
    """Overwrite the explained sums of squares with the statistics."""
    one = np.float32(1)
    per_freedom, per_response, per_effect = one / sizes[0], one / sizes[1], one / (sizes[1] * sizes[2])
    for b in range(explained.shape[0]):
        for f in range(explained.shape[1]):
            pooled = max((totals[f] - explained[b, f]) * per_freedom, floors[f])
            variance = max(sandwich[b, f] * per_response, pooled)
            square = explained[b, f] * per_effect / variance
            # The normal score of t with n degrees of freedom is near t / (1 + t^2 / n)^(1/4).
            lost = (variance / pooled - one) * per_freedom
            explained[b, f] = np.sqrt(square / np.sqrt(one + square * lost))
