"""Scores that each look for one kind of difference, and their fusion into one statistic.

A feature's energy is its squared contrast between the samples. For a whitened feature it is about
chi-square under the null, and every score is a function of energies.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ammd.rows.blocks import Units
from ammd.stats.permutation import Relabellings

TIE_TOLERANCE = 1e-4  # energies are float32
_SIGNAL = 0.8  # the part of a changed feature's energy that a sparse score expects to be signal
_TAIL = 0.2
_SHARPNESS = 0.7  # below 1, so that scores which agree add up to more than the best of them


class Score(NamedTuple):
    """The sum of some features' energies or, given `chance`, the evidence that a few groups differ."""

    scale: str  # in words
    weight: float  # how likely, before the labels are seen, it is to be the one that finds a difference
    features: np.ndarray  # positions; one row for each group where `chance` is given
    chance: np.ndarray | float | None = None  # that each group differs

    def shifted(self, offset: int) -> "Score":
        return self._replace(features=self.features + offset)

    def of(self, energies: np.ndarray, n_contrasts: int) -> np.ndarray:
        """The score for each column of (features, labellings) energies."""
        if self.chance is None:
            return energies[self.features].sum(axis=0)
        # The log Bayes factor of a mixture in which each group's contrast is, by `chance`, wider.
        odds = self.log_odds(energies, n_contrasts)
        return (np.maximum(odds, 0) + np.log1p(np.exp(-np.abs(odds)))).sum(axis=0)

    def log_odds(self, energies: np.ndarray, n_contrasts: int) -> np.ndarray:
        """That each group of a sparse score differs, with shape (groups, labellings)."""
        assert self.chance is not None
        freedom = self.features.shape[1] * n_contrasts
        odds = energies[self.features].sum(axis=1)
        odds *= _SIGNAL / 2
        prior = np.log(self.chance) - np.log1p(-self.chance) + freedom * np.log(1 - _SIGNAL) / 2
        odds += np.reshape(prior, (-1, 1)).astype(odds.dtype)
        return odds


def energies(features: np.ndarray, contrasts: np.ndarray) -> np.ndarray:
    """(features, labellings), from (units, features) and (contrasts, labellings, units)."""
    total = np.square(features.T @ contrasts[0].T)
    for contrast in contrasts[1:]:
        total += np.square(features.T @ contrast.T)
    return total


@dataclass(frozen=True, eq=False)
class Battery:
    """The features of some units, and the scores that are read from them."""

    units: Units
    features: np.ndarray  # (units, features): linear in the units' centred sums
    scores: Sequence[Score]

    def measure(self, contrasts: np.ndarray) -> np.ndarray:
        """Every score, with shape (labellings, scores), from (contrasts, labellings, units)."""
        table = energies(self.features, contrasts)
        return np.column_stack([score.of(table, len(contrasts)) for score in self.scores]).astype(np.float64)

    def observed_alone(self) -> np.ndarray:
        """The observed scores, with each sparse one cut down to its strongest group.

        Summed, its groups would take the credit for any strong difference that is spread over them all.
        """
        contrasts = self.units.contrasts[:, None]
        table, count = energies(self.features, contrasts), len(contrasts)
        return np.array(
            [
                score.of(table, count)[0] if score.chance is None else score.log_odds(table, count).max()
                for score in self.scores
            ]
        )

    def permute(self, relabellings: Relabellings) -> np.ndarray:
        """Every score under every relabelling."""
        contrasts = self.units.contrasts.astype(self.features.dtype)
        return relabellings.evaluate(lambda orders: self.measure(contrasts.take(orders, axis=1)))


class Fusion(NamedTuple):
    """Puts scores on one scale, on which each has about the tail of -log p, and takes their soft maximum.

    It is fitted to all labellings alike, the observed one among them, so the test stays exact.
    """

    origins: np.ndarray
    slopes: np.ndarray
    log_weights: np.ndarray

    @classmethod
    def fit(cls, values: np.ndarray, scores: Sequence[Score]) -> "Fusion":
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
        weights = np.array([score.weight for score in scores])
        # Weights are shares of the soft maximum's terms, which are raised to the sharpness.
        return cls(origins, slopes, np.log(weights / weights.sum()) / _SHARPNESS)

    def evidence(self, values: np.ndarray) -> np.ndarray:
        """Each score's weighted part in the statistic."""
        return (values - self.origins) * self.slopes + self.log_weights

    def __call__(self, values: np.ndarray) -> np.ndarray:
        if values.shape[-1] == 1:
            return values[..., 0]
        parts = _SHARPNESS * self.evidence(values)
        top = parts.max(axis=-1, keepdims=True)
        return (top[..., 0] + np.log(np.exp(parts - top).sum(axis=-1))) / _SHARPNESS
