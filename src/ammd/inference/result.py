"""What a test of two or more samples returns."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike


class Pair(NamedTuple):
    """Two of the samples, tested on their own rows. The adjustment is family-wise, over all pairs."""

    first: str
    second: str
    pvalue: float
    pvalue_adjusted: float


@dataclass(frozen=True, eq=False)
class Differences:
    """Where the samples differ. P-values are family-wise: over the references, and over the columns."""

    references: np.ndarray  # (R, d), in the data's units
    means: np.ndarray  # (samples, R): each sample's mean affinity
    reference_pvalues: np.ndarray  # (R,)
    column_scores: np.ndarray  # (d,): each column's share of the difference; they sum to 1, or are all 0
    column_pvalues: np.ndarray  # (d,): for a change in that column's own centre or spread
    witness: Callable[[ArrayLike], np.ndarray] = field(repr=False)


@dataclass(frozen=True, eq=False, repr=False)
class TestResult:
    """The result of `two_sample_test` or `k_sample_test`. Print it, or call `plot`."""

    __test__ = False

    statistic: float
    pvalue: float
    null_distribution: np.ndarray  # the statistic under each relabelling but the observed one
    method: str
    scale: str  # in words, the scale at which the evidence is strongest
    names: tuple[str, ...]
    sizes: tuple[int, ...]
    columns: tuple[str, ...]
    examples: tuple[np.ndarray, ...]  # a bounded random part of each sample, for plots
    locate: Callable[[], Differences]
    pairs: tuple[Pair, ...] = ()
    notes: tuple[str, ...] = ()

    @cached_property
    def differences(self) -> Differences:
        """Where the samples differ; worked out on first use."""
        return self.locate()

    @property
    def at_floor(self) -> bool:
        """Whether no relabelling was as extreme, so that the p-value is the least that they can give."""
        return self.pvalue * (len(self.null_distribution) + 1) < 1.5

    @property
    def top_columns(self) -> list[str]:
        """The columns, most telling first."""
        return [self.columns[index] for index in np.argsort(-self.differences.column_scores, kind="stable")]

    def witness(self, points: ArrayLike) -> np.ndarray:
        """Positive where the first sample has more mass than the second.

        Among three or more samples there is one column for each, which sets it against the rest.
        """
        return self.differences.witness(points)

    def plot(self) -> Any:
        """A Matplotlib figure of the witness, the null distribution and the columns that matter."""
        from ammd.plot import plot_test

        return plot_test(self)
