"""Fusing several scores into one statistic, under one set of relabellings."""

from typing import NamedTuple

import numpy as np

_TAIL = 0.2  # the share of labellings from which a score's scale is taken
SHARPNESS = 0.7  # below 1, so that scores which agree add up to more than the best of them


class Fusion(NamedTuple):
    """Puts scores on one scale, on which each has about the tail of -log p, and takes their soft maximum.

    It is fitted to all labellings alike, the observed one among them, so the test stays exact.
    """

    origins: np.ndarray
    slopes: np.ndarray
    log_weights: np.ndarray

    @classmethod
    def fit(cls, values: np.ndarray, weights: np.ndarray) -> "Fusion":
        """From the scores, with shape (labellings, scores), and how likely each is to find a difference."""
        ordered = np.sort(values, axis=0)
        # The largest few are left out, because the observed score may be far beyond the rest.
        last = max(1, len(values) - 1 - len(values) // 200)
        first = min(int((1 - _TAIL) * len(values)), last - 1)
        origins = ordered[first]
        excess = (ordered[first:last] - origins).mean(axis=0)
        # The floors are for scores that take few values, whose tail may be one tie.
        spreads = np.max([excess, 0.2 * ordered[:last].std(axis=0), 0.02 * ordered.std(axis=0)], axis=0)
        usable = spreads > 1e-3 * (1e-3 + np.abs(origins))
        slopes = usable / np.where(usable, spreads, 1)
        # Weights are shares of the soft maximum's terms, which are raised to the sharpness.
        return cls(origins, slopes, np.log(weights / weights.sum()) / SHARPNESS)

    def evidence(self, values: np.ndarray) -> np.ndarray:
        """Each score's weighted part in the statistic."""
        return (values - self.origins) * self.slopes + self.log_weights

    def __call__(self, values: np.ndarray) -> np.ndarray:
        if values.shape[-1] == 1:
            return values[..., 0]
        parts = SHARPNESS * self.evidence(values)
        top = parts.max(axis=-1)
        return (top + np.log(np.exp(parts - top[..., None]).sum(axis=-1))) / SHARPNESS
