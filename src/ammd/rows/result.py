"""What a test of two or more samples returns."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ammd.rows.explain import Differences, Explanation
from ammd.rows.limit import limit_pvalue
from ammd.rows.pipeline import Fused
from ammd.wording import rows as wording

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Pair(NamedTuple):
    """Two of the samples, tested on their own rows. The adjustment is family-wise, over all pairs."""

    first: str
    second: str
    pvalue: float
    pvalue_adjusted: float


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
    block_length: int | None  # rows in each permuted stretch of a time series
    notes: tuple[str, ...]
    _explanation: Explanation
    _fused: Fused | None
    pairs: tuple[Pair, ...] = ()

    @property
    def differences(self) -> Differences:
        """Where the samples differ; worked out on first use."""
        return self._explanation.differences

    @property
    def at_floor(self) -> bool:
        """Whether no relabelling was as extreme, so that the p-value is the least that they can give."""
        return self.pvalue * (len(self.null_distribution) + 1) < 1.5

    @cached_property
    def asymptotic_pvalue(self) -> float | None:
        """The p-value by the limit law: not exact, but with no Monte Carlo floor. None if it has no law."""
        if self._fused is None:
            return None
        return limit_pvalue(self._fused, self.statistic, self.null_distribution)

    @property
    def top_columns(self) -> list[str]:
        """The columns, most telling first."""
        return [self.columns[index] for index in np.argsort(-self.differences.column_scores, kind="stable")]

    def witness(self, points: ArrayLike) -> np.ndarray:
        """Positive where the first sample has more mass than the second.

        Among three or more samples there is one column for each, which sets it against the rest.
        """
        return self._explanation.witness(points)

    def plot(self, kind: str | None = None, **options: Any) -> Figure:
        """A Matplotlib figure of the points, the witness, the null distribution and the columns that matter.

        `kind` picks one of "points", "witness", "null", "columns" and "pairs"; `x` and `y` name columns.
        """
        from ammd.plot import plot_test

        return plot_test(self, kind, **options)

    def __repr__(self) -> str:
        return f"TestResult(statistic={self.statistic:.6g}, pvalue={self.pvalue:.6g}, method={self.method!r})"

    def __str__(self) -> str:
        return wording.describe(self)
