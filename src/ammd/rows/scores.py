"""Scores, which each look for one kind of difference in a family's sums.

A feature's energy is its squared contrast between the samples. For a whitened feature it is about
chi-square under the null, and every score is a function of energies.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ammd.geometry.whitening import inverse_spreads

TIE_TOLERANCE = 1e-4  # energies are float32
_SIGNAL = 0.8  # the part of a changed feature's energy that a sparse score expects to be signal


class Score(NamedTuple):
    """Groups of whitened features: group g is `sums[:, inputs[g]] @ matrices[g]`.

    The score is their total energy or, given `chance`, the evidence that only a few groups differ.
    """

    name: str  # completes "The evidence is strongest in ...", and is its key in the table of weights
    inputs: np.ndarray  # (groups, sums of each); or one row, where all groups read the same sums
    matrices: np.ndarray  # (groups, sums of each, features of each)
    chance: np.ndarray | float | None = None  # that each group differs
    trust: float = 1.0  # from 0 to 1: that the pool has the structure which this score needs
    columns: np.ndarray | None = None  # (groups, columns of each): those to blame, where a group has its own
    change: str = ""  # what differs in those columns, such as "centre"

    def features(self, sums: np.ndarray) -> np.ndarray:
        """From (units, the family's sums) to (units, groups, features of each)."""
        if len(self.inputs) == 1:
            side_by_side = self.matrices.transpose(1, 0, 2).reshape(self.inputs.size, -1)
            return (sums[:, self.inputs[0]] @ side_by_side).reshape(len(sums), len(self.matrices), -1)
        if self.matrices.shape[1] == 1:  # a product of so many tiny matrices would be slow
            return sums[:, self.inputs] * self.matrices[:, 0]
        return (sums[:, self.inputs].transpose(1, 0, 2) @ self.matrices).transpose(1, 0, 2)

    def of(self, energies: np.ndarray, n_contrasts: int) -> np.ndarray:
        """The score for each labelling, from the energies of the groups, with shape (groups, labellings)."""
        if self.chance is None:
            return energies.sum(axis=0)
        # The log Bayes factor of a mixture in which each group's contrast is, by `chance`, wider.
        odds = self.log_odds(energies, n_contrasts)
        return (np.maximum(odds, 0) + np.log1p(np.exp(-np.abs(odds)))).sum(axis=0)

    def log_odds(self, energies: np.ndarray, n_contrasts: int) -> np.ndarray:
        """That each group of a sparse score differs."""
        assert self.chance is not None
        freedom = self.matrices.shape[2] * n_contrasts
        prior = np.log(self.chance) - np.log1p(-self.chance) + freedom * np.log(1 - _SIGNAL) / 2
        return energies * (_SIGNAL / 2) + np.reshape(prior, (-1, 1)).astype(energies.dtype)

    def differing(self, energies: np.ndarray, n_contrasts: int) -> np.ndarray:
        """The probability that each group takes part in a difference that this score has found."""
        if self.chance is None:
            return np.ones_like(energies)
        return (1 + np.tanh(self.log_odds(energies, n_contrasts) / 2)) / 2


def one_by_one(centred: np.ndarray, inputs: Sequence[int] | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A score's inputs and matrices, where each of these sums is a group of its own."""
    positions = np.asarray(inputs)
    return positions[:, None], inverse_spreads(centred[:, positions])[:, None, None]


def energies(features: np.ndarray, contrasts: np.ndarray) -> np.ndarray:
    """(features, labellings), from (units, features) and (contrasts, labellings, units)."""
    total = np.square(features.T @ contrasts[0].T)
    for contrast in contrasts[1:]:
        total += np.square(features.T @ contrast.T)
    return total


@dataclass(frozen=True, eq=False)
class ScoreSet:
    """All the scores of a test. Their features lie side by side, in order."""

    families: Sequence[str]  # the name of each score's family
    scores: Sequence[Score]
    weights: np.ndarray

    @cached_property
    def positions(self) -> list[np.ndarray]:
        """Where each score's features lie, with shape (groups, features of each)."""
        shapes = [score.matrices.shape[::2] for score in self.scores]
        starts = np.cumsum([0, *(groups * each for groups, each in shapes)])
        return [np.arange(*starts[at : at + 2]).reshape(shape) for at, shape in enumerate(shapes)]

    def features(self, centred: dict[str, np.ndarray], dtype: type = np.float32) -> np.ndarray:
        """(units, features), from each family's centred sums."""
        parts = [
            score.features(centred[name]) for name, score in zip(self.families, self.scores, strict=True)
        ]
        return np.hstack([part.reshape(len(part), -1) for part in parts], dtype=dtype)

    def by_group(self, energies: np.ndarray) -> list[np.ndarray]:
        """Each score's energies with shape (groups, labellings), from (features, labellings)."""
        parts = (energies[own[0, 0] : own[-1, -1] + 1].reshape(*own.shape, -1) for own in self.positions)
        return [part[:, 0] if part.shape[1] == 1 else part.sum(axis=1) for part in parts]

    def of(self, energies: np.ndarray, n_contrasts: int) -> np.ndarray:
        """Every score, with shape (labellings, scores), from (features, labellings)."""
        parts = zip(self.scores, self.by_group(energies), strict=True)
        return np.column_stack([score.of(own, n_contrasts) for score, own in parts]).astype(np.float64)
