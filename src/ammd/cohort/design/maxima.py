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
    level: float  # the part of the family-wise level that these features have

    @classmethod
    def of(cls, maxima: np.ndarray, level: float = 1.0) -> Maxima:
        """The true labelling's must be among them."""
        return cls(np.sort(maxima).astype(float) * (1 + _TIE), level)

    def pvalues(self, statistics: np.ndarray) -> np.ndarray:
        count = len(self.ordered)
        return np.minimum(
            np.maximum(count - self.ordered.searchsorted(statistics), 1) / count / self.level, 1
        )

    def statistic_at(self, pvalue: float) -> float:
        """The smallest statistic whose p-value is at most this."""
        allowed = int(pvalue * self.level * len(self.ordered) + 1e-9)
        return float(np.nextafter(self.ordered[max(len(self.ordered) - 1 - allowed, 0)], np.inf))

    def multiplier(self, rank: int) -> float:
        """How many standard errors make an interval for one contrast that holds for every feature at once."""
        return self.critical if rank == 1 else min(self.critical * rank**0.5, _WIDEST)

    @property
    def critical(self) -> float:
        """A statistic is significant if it is above this. With too few relabellings, none is."""
        return float(np.nextafter(self.statistic_at(ALPHA), 0))
