"""Family-wise p-values from the largest statistic of each relabelling, which is all that needs keeping."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ammd.words import ALPHA

_WIDEST = 6.0  # Scheffé's factor covers all contrasts among many groups, and only one is reported
_TIE = 1e-4  # statistics are in single precision


def largest(statistics: np.ndarray) -> np.ndarray:
    """Of each row; 0 where there are no statistics."""
    return statistics.max(axis=1, initial=0)


class Maxima(NamedTuple):
    """Westfall and Young's single-step adjustment."""

    ordered: np.ndarray

    @classmethod
    def of(cls, maxima: np.ndarray) -> Maxima:
        """The true labelling's must be among them."""
        return cls(np.sort(maxima).astype(float) * (1 + _TIE))

    def pvalues(self, statistics: np.ndarray) -> np.ndarray:
        count = len(self.ordered)
        return np.maximum(count - self.ordered.searchsorted(statistics), 1) / count

    def multiplier(self, rank: int) -> float:
        """How many standard errors make an interval for one contrast that holds for every feature at once."""
        return self.critical if rank == 1 else min(self.critical * rank**0.5, _WIDEST)

    @property
    def critical(self) -> float:
        """A statistic is significant if it is above this. With too few relabellings, none is."""
        return float(self.ordered[len(self.ordered) - 1 - int(ALPHA * len(self.ordered) + 1e-9)])
